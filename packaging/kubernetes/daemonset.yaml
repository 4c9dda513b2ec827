# Set the image and the --name patterns, and make the token's secret: see docs/operating/install.md.
apiVersion: v1
kind: Namespace
metadata:
  name: fiberprof
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: fiberprof
  namespace: fiberprof
  labels:
    app.kubernetes.io/name: fiberprof
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: fiberprof
  template:
    metadata:
      labels:
        app.kubernetes.io/name: fiberprof
    spec:
      hostPID: true
      automountServiceAccountToken: false
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
        kubernetes.io/arch: amd64
      tolerations:
        - operator: Exists
          effect: NoSchedule
      containers:
        - name: fiberprof
          image: fiberprof:0.1.0
          args:
            - serve
            - --name=my-server
            - --listen=[::]:9747 # IPv4 and IPv6
            - --token-file=/etc/fiberprof/token
          ports:
            - name: http
              containerPort: 9747
          readinessProbe:
            httpGet: {path: /healthz, port: http}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            initialDelaySeconds: 10
            timeoutSeconds: 5
          # No limit on CPU: a throttled daemon would be late in taking its probes off.
          resources:
            requests: {cpu: 50m, memory: 128Mi}
            # Above what one hostile target may make it use: see docs/operating/safety.md.
            limits: {memory: 2Gi}
          securityContext:
            runAsUser: 0
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [BPF, PERFMON, SYS_PTRACE, DAC_READ_SEARCH, SYS_NICE, SYS_ADMIN]
            seccompProfile: {type: RuntimeDefault}
            # The default profiles of these two keep a container from reading other processes.
            appArmorProfile: {type: Unconfined}
            seLinuxOptions: {type: spc_t}
          volumeMounts:
            - {name: token, mountPath: /etc/fiberprof, readOnly: true}
            - {name: pod-names, mountPath: /var/log/pods, readOnly: true}
      volumes:
        - name: token
          secret: {secretName: fiberprof-token, defaultMode: 256} # 0400
        - name: pod-names
          hostPath: {path: /var/log/pods, type: Directory}
