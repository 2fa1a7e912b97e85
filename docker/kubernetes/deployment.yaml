# Needs your image, a claim `starfeed-data` with config.yaml and the data, and:
#   kubectl create secret generic starfeed --from-literal=token=$(openssl rand -hex 32)
apiVersion: apps/v1
kind: Deployment
metadata:
  name: starfeed
  labels:
    app.kubernetes.io/name: starfeed
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: starfeed
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: starfeed
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 20
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: starfeed
          image: starfeed:0.2.0
          args:
            - serve
            - /data/config.yaml
            - --set=listen=0.0.0.0:50051
            - --set=metrics=0.0.0.0:9464
            - --log-format=json
          env:
            - {name: STARFEED_TOKEN_FILE, value: /secrets/token}
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: metrics, containerPort: 9464}
          # The daemon takes its threads and its memory for streams from the limits.
          resources:
            requests: {cpu: "4", memory: 12Gi}
            limits: {cpu: "4", memory: 12Gi}
          # The kubelet's gRPC probes have no TLS. With `tls`, probe by exec of
          # /usr/local/share/starfeed/health for readiness, and by tcpSocket for the other two.
          startupProbe:
            grpc: {port: 50051, service: liveness}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            grpc: {port: 50051}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            grpc: {port: 50051, service: liveness}
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data, readOnly: true}
            - {name: cache, mountPath: /var/cache/starfeed}
            - {name: secrets, mountPath: /secrets, readOnly: true}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: starfeed-data, readOnly: true}
        - name: cache
          emptyDir: {}
        - name: secrets
          secret: {secretName: starfeed}
