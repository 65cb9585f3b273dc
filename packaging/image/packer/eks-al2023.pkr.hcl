# The newest EKS-optimised Amazon Linux 2023 AMI, with runtime-watchdog and a policy added.

variable "package" {
  type        = string
  description = "The RPM from ./dev package, built for the architecture below."
}

variable "policy" {
  type        = string
  description = "The policy files to bake in, in order, with commas between them."
}

variable "region" {
  type    = string
  default = "us-west-2"
}

variable "kubernetes_version" {
  type    = string
  default = "1.34"
}

variable "architecture" {
  type        = string
  default     = "x86_64"
  description = "x86_64 or arm64."
}

locals {
  name = "runtime-watchdog-eks-al2023-${var.architecture}-${var.kubernetes_version}"

  policies = split(",", var.policy)
  uploads  = formatlist("/tmp/runtime-watchdog-%d.conf", range(length(split(",", var.policy))))
}

source "amazon-ebs" "eks" {
  region        = var.region
  instance_type = var.architecture == "arm64" ? "t4g.medium" : "t3.medium"
  ssh_username  = "ec2-user"
  ami_name      = "${local.name}-${formatdate("YYYYMMDDhhmmss", timestamp())}"

  # The builder's temporary key must not stay in the image.
  ssh_clear_authorized_keys = true

  source_ami_filter {
    filters = {
      name                = "amazon-eks-node-al2023-${var.architecture}-standard-${var.kubernetes_version}-v*"
      root-device-type    = "ebs"
      virtualization-type = "hvm"
    }
    owners      = ["amazon"]
    most_recent = true
  }

  tags = {
    Name = local.name
  }
}

build {
  sources = ["source.amazon-ebs.eks"]

  provisioner "file" {
    source      = var.package
    destination = "/tmp/runtime-watchdog.rpm"
  }

  dynamic "provisioner" {
    for_each = local.policies
    labels   = ["file"]
    content {
      source      = provisioner.value
      destination = local.uploads[provisioner.key]
    }
  }

  provisioner "shell" {
    script          = "${path.root}/../provision.sh"
    execute_command = "sudo bash '{{ .Path }}' --package /tmp/runtime-watchdog.rpm --policy ${join(" --policy ", local.uploads)}"
  }

  # What the builder's own boot left behind. Each node makes these anew.
  provisioner "shell" {
    inline = [
      "rm /tmp/runtime-watchdog.rpm ${join(" ", local.uploads)}",
      "sudo cloud-init clean --logs",
      "sudo rm -rf /etc/ssh/ssh_host_* /var/lib/systemd/random-seed /var/log/journal/*",
      "sudo truncate --size 0 /etc/machine-id",
    ]
  }
}
