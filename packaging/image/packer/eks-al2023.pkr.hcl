# An EKS-optimised Amazon Linux 2023 AMI, with runtime-watchdog and a policy added.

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

variable "source_ami" {
  type        = string
  default     = ""
  description = "The id of the AMI to start from. Empty for Amazon's newest for the version and the architecture."

  validation {
    condition     = can(regex("^(ami-[0-9a-f]+)?$", var.source_ami))
    error_message = "The source_ami must be an id such as ami-0123456789abcdef0."
  }
}

variable "subnet_id" {
  type        = string
  default     = ""
  description = "The builder's subnet, which also decides its VPC. Empty for the default VPC."
}

variable "ssh_interface" {
  type        = string
  default     = ""
  description = "public_ip or private_ip. Empty for the public address if the builder has one."
}

variable "kms_key_id" {
  type        = string
  default     = ""
  description = "The id, alias or ARN of the key that encrypts the image. Empty to leave it as its source is."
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

  subnet_id     = var.subnet_id
  ssh_interface = var.ssh_interface

  # null keeps the source's encryption, where false would ask for none.
  encrypt_boot = var.kms_key_id == "" ? null : true
  kms_key_id   = var.kms_key_id

  # IMDSv2 only: the first for the nodes that start from the image, the second for the builder.
  imds_support = "v2.0"
  metadata_options {
    http_endpoint               = "enabled"
    http_tokens                 = "required"
    http_put_response_hop_limit = 1
  }

  # Packer would apply the filter to a pinned AMI too, and so refuse a GPU image or your own.
  source_ami = var.source_ami
  dynamic "source_ami_filter" {
    for_each = var.source_ami == "" ? [1] : []
    content {
      filters = {
        name                = "amazon-eks-node-al2023-${var.architecture}-standard-${var.kubernetes_version}-v*"
        root-device-type    = "ebs"
        virtualization-type = "hvm"
      }
      owners      = ["amazon"]
      most_recent = true
    }
  }

  tags = {
    Name      = local.name
    SourceAMI = "{{ .SourceAMI }}"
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
