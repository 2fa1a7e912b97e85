# Needs your image, a claim `starfeed-data` with config.yaml and the data, and:
#   umask 077 && mkdir secrets && openssl rand -hex -out secrets/token 32
#   openssl req -x509 -newkey rsa:3072 -nodes -days 3650 -subj /CN=starfeed \
#     -addext subjectAltName=DNS:starfeed -keyout secrets/key.pem -out secrets/certificate.pem
#   kubectl create secret generic starfeed --from-file=secrets
# A trainer mounts the secret's token and certificate.pem, and sets the same two variables.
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
          image: starfeed:0.3.0
          args:
            - serve
            - /data/config.yaml
            - --set=listen=0.0.0.0:50051
            - --set=metrics=0.0.0.0:9464
            - --log-format=json
          env:
            - {name: STARFEED_TOKEN_FILE, value: /secrets/token}
            - {name: STARFEED_TLS_DIR, value: /secrets}
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: metrics, containerPort: 9464}
          # The daemon takes its threads and its memory for streams from the limits.
          resources:
            requests: {cpu: "4", memory: 12Gi}
            limits: {cpu: "4", memory: 12Gi}
          # The kubelet's own gRPC probes have no TLS.
          startupProbe:
            exec: {command: [/usr/local/share/starfeed/health, --alive]}
            periodSeconds: 2
            timeoutSeconds: 10
            failureThreshold: 150
          readinessProbe:
            exec: {command: [/usr/local/share/starfeed/health]}
            periodSeconds: 5
            timeoutSeconds: 10
          livenessProbe:
            exec: {command: [/usr/local/share/starfeed/health, --alive]}
            timeoutSeconds: 10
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
