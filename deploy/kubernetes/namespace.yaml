apiVersion: v1
kind: Namespace
metadata:
  name: extswap
  labels: { pod-security.kubernetes.io/enforce: restricted }
