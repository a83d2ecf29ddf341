apiVersion: apps/v1
kind: Deployment
metadata: { name: worker }
spec:
  strategy: { rollingUpdate: { maxSurge: 0, maxUnavailable: 1 } } # there may be no spare GPU
  selector: { matchLabels: { app: worker } }
  template:
    metadata: { labels: { app: worker } }
    spec:
      terminationGracePeriodSeconds: 70 # 60 s to finish claimed tasks
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: { runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001, seccompProfile: { type: RuntimeDefault } }
      tolerations: [{ key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }]
      containers:
        - name: worker
          image: extswap-cuda
          args: [extswap, worker, --devices, "cuda:0"]
          envFrom: [{ configMapRef: { name: settings } }]
          env:
            - name: REDIS_PASSWORD
              valueFrom: { secretKeyRef: { name: secrets, key: REDIS_PASSWORD } }
            - { name: EXTSWAP_REDIS_URL, value: "redis://:$(REDIS_PASSWORD)@redis:6379" }
            - { name: OMP_NUM_THREADS, value: "4" } # the CPU request, not the node's core count
          ports: [{ name: http, containerPort: 8000 }]
          startupProbe: { httpGet: { path: /health/ready, port: http }, periodSeconds: 5, failureThreshold: 120 }
          livenessProbe: { httpGet: { path: /health/live, port: http }, timeoutSeconds: 5 }
          readinessProbe: { httpGet: { path: /health/ready, port: http }, timeoutSeconds: 5 }
          resources:
            requests: { cpu: "4", memory: 4Gi }
            limits: { memory: 8Gi, nvidia.com/gpu: 1 }
          securityContext: { readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
          volumeMounts: [{ name: tmp, mountPath: /tmp }, { name: models, mountPath: /models }]
      volumes:
        - { name: tmp, emptyDir: { medium: Memory, sizeLimit: 256Mi } }
        - { name: models, emptyDir: {} }
