# Values for JupyterHub's Helm chart in a tenant's namespace. docs/applications/jupyterhub.md has the module that goes with them.
hub:
  config:
    JupyterHub:
      # The chart's default lets anyone in, so nobody must if the authenticator below is ever taken out.
      authenticator_class: "null"
  annotations: &wait-for-sidecar
    proxy.istio.io/config: "holdApplicationUntilProxyStarts: true"
  # An owner cannot create NetworkPolicies, and the chart's would add to those that extauthz renders.
  networkPolicy: {enabled: false}
  extraConfig:
    extauthz-authenticator: |
      import re
      from urllib.parse import unquote

      from jupyterhub.auth import Authenticator
      from jupyterhub.handlers.login import LoginHandler, LogoutHandler


      class ExtauthzLogoutHandler(LogoutHandler):
          async def render_logout_page(self):
              self.redirect("/.extauthz/logout")


      class ExtauthzAuthenticator(Authenticator):
          header_name = "X-User-Id"

          def caller(self, handler):
              value = handler.request.headers.get(self.header_name, "")
              # Decoded, a member called "tenantb:bob" would be taken for that guest.
              return "" if re.search("%(25|2F|3A)", value) else unquote(value)

          async def authenticate(self, handler, data):
              return self.caller(handler) or None

          async def refresh_user(self, user, handler=None):
              """The Hub's cookie counts only while the gateway names the same user."""
              if handler is None:
                  return True
              token = handler.get_token()
              if token and token.user_id == user.id:
                  return True
              return self.normalize_username(self.caller(handler)) == user.name

          def get_handlers(self, app):
              return [("/login", LoginHandler), ("/logout", ExtauthzLogoutHandler)]


      c.JupyterHub.authenticator_class = ExtauthzAuthenticator
      c.Authenticator.auto_login = True
      c.Authenticator.allow_all = True  # extauthz has decided who may come
      c.Authenticator.auth_refresh_age = -1  # at every request; 0 means never
    extauthz-spawner: |
      from kubespawner import KubeSpawner


      class MeshSpawner(KubeSpawner):
          def get_service_manifest(self, *args, **kwargs):
              service = super().get_service_manifest(*args, **kwargs)
              # On an HTTP port the proxy's sidecar would route by Host, which is the browser's.
              service.spec.ports[0].name = "tcp-notebook"
              return service


      c.JupyterHub.spawner_class = MeshSpawner
      # A sidecar uses mutual TLS only towards a Service, and the namespace refuses anything else.
      c.KubeSpawner.services_enabled = True

proxy:
  # The gateway is the only way in, and the quota allows no LoadBalancer.
  service: {type: ClusterIP}
  annotations: *wait-for-sidecar
  chp:
    networkPolicy: {enabled: false}
    # The guards must tell the proxy from a notebook, and the chart makes only the Hub's account.
    # Without a token, the proxy has none of the Hub's rights in Kubernetes.
    extraPodSpec:
      serviceAccountName: hub
      automountServiceAccountToken: false

singleuser:
  # That init container is privileged. The label selects a NetworkPolicy that closes the same address.
  cloudMetadata: {blockWithIptables: false}
  extraLabels:
    extauthz.dev/cloud-metadata: closed
  extraAnnotations: *wait-for-sidecar
  networkPolicy: {enabled: false}

# These need rights in the whole cluster, or a pod on every node.
scheduling:
  userScheduler: {enabled: false}
  userPlaceholder: {enabled: false}
prePuller:
  hook: {enabled: false}
  continuous: {enabled: false}
