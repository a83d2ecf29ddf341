# sh deploy/make-secrets.sh deploy/kubernetes/.env && kubectl apply -k deploy/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: extswap
resources: [namespace.yaml, redis.yaml, api.yaml, worker.yaml, scaling.yaml]

# Set newName on each image to the registry path that you pushed it to.
images:
  - { name: extswap-cpu, newName: extswap, newTag: cpu }
  - { name: extswap-cuda, newName: extswap, newTag: cuda }

configMapGenerator:
  - name: settings
    literals: [EXTSWAP_MODEL=starter]

secretGenerator:
  - name: secrets
    envs: [.env]
    options: { disableNameSuffixHash: true } # kustomize would not rename it in KEDA's resources
