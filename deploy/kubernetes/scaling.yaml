apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata: { name: redis }
spec:
  secretTargetRef: [{ parameter: password, name: secrets, key: REDIS_PASSWORD }]
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: { name: worker }
spec:
  scaleTargetRef: { name: worker }
  minReplicaCount: 1 # with 0 workers the API is not ready, so no request could trigger scaling
  maxReplicaCount: 8
  triggers:
    # With no consumerGroup, KEDA reads the stream's length: queued and running jobs.
    - type: redis-streams
      authenticationRef: { name: redis }
      metadata:
        address: redis.extswap.svc.cluster.local:6379
        stream: extswap:queue:a7c6aafaff400030 # ends in the model's fingerprint, from GET /models
        streamLength: "16" # per worker: 2 consumer threads x 8 requests per batch
