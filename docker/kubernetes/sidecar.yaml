# Penstock as a native sidecar (Kubernetes 1.29 or later): it starts before the app and stops after it.
#   kubectl create secret generic penstock-keys --from-file=openai=keys.txt
apiVersion: v1
kind: ConfigMap
metadata:
  name: penstock
data:
  penstock.yaml: |
    listen: 127.0.0.1:8787          # only this pod can spend the keys
    admin: {listen: 0.0.0.0:9787}   # with no token, others get only the probes and metrics
    drain: {timeout: 25s}
    log: {format: json}
    # With more than one replica: state: redis://redis:6379
    upstreams:
      openai:
        provider: openai
        keys_file: ../keys/openai   # read again when the Secret changes
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: app
spec:
  replicas: 1
  selector:
    matchLabels: {app: app}
  template:
    metadata:
      labels: {app: app}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9787"}
    spec:
      terminationGracePeriodSeconds: 60  # the app's own shutdown, and then the drain
      securityContext: {fsGroup: 65532}
      initContainers:
        - name: penstock
          image: penstock:0.1.0  # as you have built and pushed it
          restartPolicy: Always
          args: [serve, -c, /etc/penstock/config/penstock.yaml]
          ports:
            - {name: admin, containerPort: 9787}
          startupProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 1
            failureThreshold: 30
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 256Mi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/penstock/config, readOnly: true}
            - {name: keys, mountPath: /etc/penstock/keys, readOnly: true}
            - {name: state, mountPath: /var/lib/penstock}
      containers:
        - name: app
          image: your-app
          env:
            - {name: OPENAI_BASE_URL, value: "http://127.0.0.1:8787/openai/v1"}
            - {name: OPENAI_API_KEY, value: unused}
      volumes:
        - name: config
          configMap: {name: penstock}
        - name: keys
          secret: {secretName: penstock-keys, defaultMode: 0440}
        # This lasts as long as the pod. For a daily or monthly quota, use a persistent volume or Redis.
        - name: state
          emptyDir: {}
