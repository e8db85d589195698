# Both pods index ids and take in feedback. One learns, and the other stands by.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: hamstream-learner
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: hamstream, app.kubernetes.io/component: learner}
  template:
    metadata:
      labels: {app.kubernetes.io/name: hamstream, app.kubernetes.io/component: learner}
    spec:
      # A Service named hamstream-anything would set HAMSTREAM_* variables.
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: hamstream, app.kubernetes.io/component: learner}
      containers:
        - name: learner
          image: hamstream
          args: [run, learner]
          env:
            - {name: HAMSTREAM_CONFIG, value: /etc/hamstream/hamstream.toml}
            - {name: HAMSTREAM_KAFKA_USERNAME, value: hamstream-learner}
            - {name: HAMSTREAM_REDIS_USERNAME, value: hamstream-learner}
          ports:
            - {name: metrics, containerPort: 9464}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 20
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 250m, memory: 768Mi}
            limits: {memory: 2Gi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: settings, mountPath: /etc/hamstream, readOnly: true}
            - {name: secrets, mountPath: /run/secrets/hamstream, readOnly: true}
            - {name: temporary, mountPath: /tmp}
      volumes:
        # For `train` and `labels import -`. It is on disk; a pod that exceeds the limit is evicted.
        - name: temporary
          emptyDir: {sizeLimit: 4Gi}
        - name: settings
          configMap: {name: hamstream}
        - name: secrets
          secret:
            secretName: hamstream-learner
            defaultMode: 288 # 0440
            items:
              - {key: kafka-password, path: kafka-password}
              - {key: redis-password, path: redis-password}
