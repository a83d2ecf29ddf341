apiVersion: apps/v1
kind: Deployment
metadata: { name: api }
spec:
  replicas: 2
  selector: { matchLabels: { app: api } }
  template:
    metadata: { labels: { app: api } }
    spec:
      terminationGracePeriodSeconds: 75 # the preStop delay, then 60 s for open requests
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: { runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001, seccompProfile: { type: RuntimeDefault } }
      containers:
        - name: api
          image: extswap-cpu
          args: [extswap, serve, --workers, "0"]
          envFrom: [{ configMapRef: { name: settings } }]
          env:
            - name: REDIS_PASSWORD
              valueFrom: { secretKeyRef: { name: secrets, key: REDIS_PASSWORD } }
            - name: API_KEY
              valueFrom: { secretKeyRef: { name: secrets, key: EXTSWAP_API_KEY } }
            - name: METRICS_KEY
              valueFrom: { secretKeyRef: { name: secrets, key: METRICS_KEY } }
            - { name: EXTSWAP_REDIS_URL, value: "redis://:$(REDIS_PASSWORD)@redis:6379" }
            - { name: EXTSWAP_API_KEYS, value: "$(API_KEY),$(METRICS_KEY)" }
          ports: [{ name: http, containerPort: 8000 }]
          lifecycle: { preStop: { exec: { command: [sleep, "5"] } } } # until the endpoint is removed
          startupProbe: { httpGet: { path: /health/live, port: http }, periodSeconds: 2, failureThreshold: 60 }
          livenessProbe: { httpGet: { path: /health/live, port: http }, timeoutSeconds: 5 }
          # Tolerates 60 s of failures, so that requests queue while a single worker restarts.
          readinessProbe: { httpGet: { path: /health/ready, port: http }, timeoutSeconds: 5, failureThreshold: 6 }
          resources: { requests: { cpu: 500m, memory: 512Mi }, limits: { memory: 4Gi } }
          securityContext: { readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
          volumeMounts: [{ name: tmp, mountPath: /tmp }, { name: models, mountPath: /models }]
      volumes:
        - { name: tmp, emptyDir: { medium: Memory, sizeLimit: 256Mi } }
        - { name: models, emptyDir: {} }
---
apiVersion: v1
kind: Service
metadata: { name: api }
spec:
  selector: { app: api }
  ports: [{ name: http, port: 8000 }]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: { name: api }
spec:
  maxUnavailable: 1
  selector: { matchLabels: { app: api } }
