# Optional. Lets runtime-watchdog read the time of PLEG's last relist from the kubelet's metrics; without it
# a stall is inferred. RBAC cannot name "its own node", so this lets each node read every kubelet's metrics.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: runtime-watchdog-kubelet-metrics
rules:
  - apiGroups: [""]
    resources: [nodes/metrics]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: runtime-watchdog-kubelet-metrics
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: runtime-watchdog-kubelet-metrics
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: system:nodes
