apiVersion: v1
kind: Namespace
metadata: {name: spokewire-shop}
---
# A pod is refused until its ServiceAccount exists, and the default one comes a moment after the namespace.
apiVersion: v1
kind: ServiceAccount
metadata: {name: toolbox, namespace: spokewire-shop}
---
apiVersion: v1
kind: Pod
metadata:
  name: toolbox
  namespace: spokewire-shop
  labels: {app: toolbox}
spec:
  serviceAccountName: toolbox
  terminationGracePeriodSeconds: 0
  containers:
    - name: web
      image: TOOLBOX
      command: [sh, -c, "echo open for business >/data/index.html && exec httpd -f -p 8080 -h /data"]
      ports: [{name: http, containerPort: 8080}]
      volumeMounts: [{name: data, mountPath: /data}]
  volumes: [{name: data, emptyDir: {}}]
---
apiVersion: v1
kind: Service
metadata: {name: web, namespace: spokewire-shop}
spec:
  selector: {app: toolbox}
  ports: [{name: http, port: 80, targetPort: http}]
---
apiVersion: v1
kind: Service
metadata: {name: hidden, namespace: spokewire-shop}
spec:
  selector: {app: toolbox}
  ports: [{name: http, port: 80, targetPort: http}]
---
# With no cluster IP, the agent must ask DNS.
apiVersion: v1
kind: Service
metadata: {name: headless, namespace: spokewire-shop}
spec:
  clusterIP: None
  selector: {app: toolbox}
  ports: [{name: http, port: 80, targetPort: 8080}]
