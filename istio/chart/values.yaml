# The name of every object. If you change it, set gateway.service.name in the configuration too.
name: extauthz

# No image is published: build the Dockerfile and push it to your registry.
image:
  repository: extauthz
  tag: "" # default: the chart's appVersion
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The configuration file's text: --set-file config=extauthz.yaml. A map works too, but Helm may drop its nulls.
# Without `listen`, the service gets 0.0.0.0 and the usual ports. Empty: a placeholder for example.com.
config: ""
# More files beside it, such as CA bundles: name to text. They are not secret.
files: {}

# A Secret that you create. Each key is a variable, for {env: KEY}, and a file, for
# {file: /etc/extauthz-secrets/KEY}. Only the file follows a change without a restart. Empty: none.
existingSecret: extauthz

replicas: 2
workers: 1
engine: fast
resources:
  requests: {cpu: 250m, memory: 256Mi}
  limits: {memory: 1Gi}

# Applies each Tenant's namespace, guards and routes. See docs/operating/controller.md.
controller:
  enabled: false
  replicas: 2
  # Grants the right to delete a namespace that is annotated extauthz.dev/delete-with-tenant: "true".
  deleteNamespaces: false
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 1Gi}

# With kubernetesAuth in the configuration, a Service NAME-reviews is made. See docs/applications/kubernetes-api.md.
reviews:
  clusterIP: "" # a fixed address for it, since most API servers cannot look up a Service's name

env: []
extraVolumes: []
extraVolumeMounts: []
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
