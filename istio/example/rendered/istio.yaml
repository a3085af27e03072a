# Before you apply this, add the output of `extauthz render istio --mesh-config` to the mesh's MeshConfig.
# Until the provider is there, the gateway refuses every request. The first ConfigMap is only a copy.
apiVersion: v1
kind: ConfigMap
metadata:
  name: extauthz-mesh-config
  namespace: istio-system
  labels:
    app.kubernetes.io/managed-by: extauthz
data:
  mesh: |
    extensionProviders:
    - name: extauthz
      envoyExtAuthzGrpc:
        service: extauthz.extauthz.svc.cluster.local
        port: 9001
        timeout: 25s
        failOpen: false
        statusOnError: '503'
---
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata:
  name: extauthz
  namespace: istio-system
  labels:
    app.kubernetes.io/managed-by: extauthz
spec:
  selector:
    matchLabels:
      istio: ingressgateway
  action: CUSTOM
  provider:
    name: extauthz
  rules:
  - {}
---
apiVersion: networking.istio.io/v1alpha3
kind: EnvoyFilter
metadata:
  name: extauthz
  namespace: istio-system
  labels:
    app.kubernetes.io/managed-by: extauthz
spec:
  workloadSelector:
    labels:
      istio: ingressgateway
  priority: 10
  configPatches:
  - applyTo: HTTP_FILTER
    match:
      context: GATEWAY
      proxy:
        metadata:
          NAMESPACE: istio-system
      listener:
        filterChain:
          filter:
            name: envoy.filters.network.http_connection_manager
            subFilter:
              name: envoy.filters.http.ext_authz
    patch:
      operation: MERGE
      value:
        name: envoy.filters.http.ext_authz
        typed_config:
          '@type': type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthz
          clear_route_cache: true
          validate_mutations: true
          grpc_service:
            retry_policy:
              retry_on: connect-failure,refused-stream,reset,unavailable
              num_retries: 3
              retry_host_predicate:
              - name: envoy.retry_host_predicates.previous_hosts
                typed_config:
                  '@type': type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
              host_selection_retry_max_attempts: 5
              retry_back_off:
                base_interval: 0.025s
                max_interval: 25s
  - applyTo: NETWORK_FILTER
    match:
      context: GATEWAY
      proxy:
        metadata:
          NAMESPACE: istio-system
      listener:
        filterChain:
          filter:
            name: envoy.filters.network.http_connection_manager
    patch:
      operation: MERGE
      value:
        name: envoy.filters.network.http_connection_manager
        typed_config:
          '@type': type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          max_request_headers_kb: 160
          local_reply_config:
            mappers:
            - filter:
                extension_filter:
                  name: envoy.access_loggers.extension_filters.cel
                  typed_config:
                    '@type': type.googleapis.com/envoy.extensions.access_loggers.filters.cel.v3.ExpressionFilter
                    expression: (response.flags / 2 % 2 == 1 || response.flags / 32 % 2 == 1 || response.flags / 16777216 % 2 == 1 || response.flags / 67108864 % 2 == 1) && xds.route_name.startsWith('extauthz-instances') && request.headers['x-user-slug'] != ''
              headers_to_add:
              - header:
                  key: x-extauthz-reason
                  value: no_instance
              - header:
                  key: cache-control
                  value: no-store
              body_format_override:
                text_format_source:
                  inline_string: |
                    <!doctype html>
                    <html lang="en">
                    <meta charset="utf-8">
                    <meta name="viewport" content="width=device-width, initial-scale=1">
                    <meta name="color-scheme" content="light dark">
                    <title>No instance</title>
                    <main style="font: 1rem/1.5 system-ui, sans-serif; max-width: 34rem; margin: 4rem auto; padding: 1rem">
                    <h1>You have no instance here</h1>
                    <p>You are signed in, but your own instance of this application is not running.
                    If it was only just started, wait a moment. Otherwise ask your administrator for one.
                    <p><a href="">Try again</a>, <a href="https://auth.example.com/">find your applications</a>
                    or <a href="/.extauthz/logout">sign out</a>
                    </main>
                content_type: text/html; charset=utf-8
            - filter:
                extension_filter:
                  name: envoy.access_loggers.extension_filters.cel
                  typed_config:
                    '@type': type.googleapis.com/envoy.extensions.access_loggers.filters.cel.v3.ExpressionFilter
                    expression: connection.requested_server_name != '' && !request.host.startsWith(connection.requested_server_name) && (response.code_details == 'route_not_found' || response.code_details == 'direct_response' && xds.route_name == 'extauthz-no-module')
              status_code: 421
  - applyTo: HTTP_ROUTE
    match:
      context: GATEWAY
      proxy:
        metadata:
          NAMESPACE: istio-system
      routeConfiguration:
        vhost:
          route:
            name: extauthz-streams-3600s
    patch:
      operation: MERGE
      value:
        route:
          max_stream_duration:
            max_stream_duration: 3600s
  - applyTo: HTTP_ROUTE
    match:
      context: GATEWAY
      proxy:
        metadata:
          NAMESPACE: istio-system
      routeConfiguration:
        vhost:
          route:
            name: extauthz-streams-28800s
    patch:
      operation: MERGE
      value:
        route:
          max_stream_duration:
            max_stream_duration: 28800s
  - applyTo: HTTP_ROUTE
    match:
      context: GATEWAY
      proxy:
        metadata:
          NAMESPACE: istio-system
      routeConfiguration:
        vhost:
          route:
            name: extauthz-instances-80-3600s
    patch:
      operation: MERGE
      value:
        route:
          inline_cluster_specifier_plugin:
            extension:
              name: envoy.router.cluster_specifier_plugin.lua
              typed_config:
                '@type': type.googleapis.com/envoy.extensions.router.cluster_specifiers.lua.v3.LuaConfig
                source_code:
                  inline_string: |
                    function envoy_on_route(route)
                      local headers = route:headers()
                      local service, slug = headers:get("x-module-id"), headers:get("x-user-slug") or ""
                      if slug ~= "" then service = service .. "-" .. (slug:match("^[a-z0-9-]+$") or "") end
                      return string.format("outbound|80||%s.%s.svc.cluster.local", service, headers:get("x-tenant-id"))
                    end
                default_cluster: no-such-instance
          max_stream_duration:
            max_stream_duration: 3600s
  - applyTo: HTTP_ROUTE
    match:
      context: GATEWAY
      proxy:
        metadata:
          NAMESPACE: istio-system
      routeConfiguration:
        vhost:
          route:
            name: extauthz-to-https
    patch:
      operation: MERGE
      value:
        typed_per_filter_config:
          envoy.filters.http.ext_authz:
            '@type': type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthzPerRoute
            disabled: true
---
apiVersion: networking.istio.io/v1
kind: DestinationRule
metadata:
  name: extauthz
  namespace: extauthz
  labels:
    app.kubernetes.io/managed-by: extauthz
spec:
  host: extauthz.extauthz.svc.cluster.local
  trafficPolicy:
    connectionPool:
      tcp:
        maxConnections: 10000
        connectTimeout: 2s
      http:
        maxRequestsPerConnection: 200
        http1MaxPendingRequests: 10000
        http2MaxRequests: 10000
---
apiVersion: security.istio.io/v1
kind: PeerAuthentication
metadata:
  name: extauthz
  namespace: extauthz
  labels:
    app.kubernetes.io/managed-by: extauthz
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: extauthz
  mtls:
    mode: STRICT
---
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata:
  name: extauthz-callers
  namespace: extauthz
  labels:
    app.kubernetes.io/managed-by: extauthz
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: extauthz
  action: ALLOW
  rules:
  - from:
    - source:
        namespaces:
        - istio-system
    to:
    - operation:
        ports:
        - '9001'
        paths:
        - /envoy.service.auth.v3.Authorization/Check
    - operation:
        ports:
        - '9000'
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: extauthz
  namespace: extauthz
  labels:
    app.kubernetes.io/managed-by: extauthz
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: extauthz
  policyTypes:
  - Ingress
  ingress:
  - from:
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: istio-system
      podSelector:
        matchLabels:
          istio: ingressgateway
    ports:
    - protocol: TCP
      port: 9000
    - protocol: TCP
      port: 9001
---
apiVersion: security.istio.io/v1
kind: PeerAuthentication
metadata:
  name: extauthz
  namespace: tenanta
  labels:
    app.kubernetes.io/managed-by: extauthz
    extauthz.dev/tenant: tenanta
  annotations:
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  mtls:
    mode: STRICT
---
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata:
  name: extauthz
  namespace: tenanta
  labels:
    app.kubernetes.io/managed-by: extauthz
    extauthz.dev/tenant: tenanta
  annotations:
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  action: ALLOW
  rules:
  - from:
    - source:
        namespaces:
        - istio-system
    to:
    - operation:
        hosts:
        - dataflow.tenanta.example.com
        - dataflow.tenanta.example.com:*
        - datalab.tenanta.example.com
        - datalab.tenanta.example.com:*
        - flow.acme.test
        - flow.acme.test:*
---
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata:
  name: extauthz.datalab.0
  namespace: tenanta
  labels:
    app.kubernetes.io/managed-by: extauthz
    extauthz.dev/tenant: tenanta
spec:
  selector:
    matchLabels:
      component: hub
  action: ALLOW
  rules:
  - from:
    - source:
        principals:
        - '*/ns/tenanta/sa/hub'
    to:
    - operation:
        ports:
        - '8081'
---
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata:
  name: extauthz.datalab.1
  namespace: tenanta
  labels:
    app.kubernetes.io/managed-by: extauthz
    extauthz.dev/tenant: tenanta
spec:
  selector:
    matchLabels:
      component: singleuser-server
  action: ALLOW
  rules:
  - from:
    - source:
        principals:
        - '*/ns/tenanta/sa/hub'
    to:
    - operation:
        ports:
        - '8888'
---
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata:
  name: extauthz.datalab.2
  namespace: tenanta
  labels:
    app.kubernetes.io/managed-by: extauthz
    extauthz.dev/tenant: tenanta
spec:
  selector:
    matchLabels:
      component: proxy
  action: ALLOW
  rules:
  - from:
    - source:
        principals:
        - '*/ns/tenanta/sa/hub'
    to:
    - operation:
        ports:
        - '8001'
---
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata:
  name: extauthz.datalab.3
  namespace: tenanta
  labels:
    app.kubernetes.io/managed-by: extauthz
    extauthz.dev/tenant: tenanta
spec:
  selector:
    matchLabels:
      component: hub
  action: ALLOW
  rules:
  - from:
    - source:
        namespaces:
        - tenanta
    to:
    - operation:
        ports:
        - '8081'
        paths:
        - /hub/api
        - /hub/api/*
    when:
    - key: request.headers[x-user-id]
      notValues:
      - '*'
---
apiVersion: networking.istio.io/v1
kind: Sidecar
metadata:
  name: extauthz
  namespace: tenanta
  labels:
    app.kubernetes.io/managed-by: extauthz
    extauthz.dev/tenant: tenanta
  annotations:
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  egress:
  - hosts:
    - ./*
    - istio-system/*
    - default/kubernetes.default.svc.cluster.local
---
apiVersion: security.istio.io/v1
kind: PeerAuthentication
metadata:
  name: extauthz
  namespace: tenantb
  labels:
    app.kubernetes.io/managed-by: extauthz
    extauthz.dev/tenant: tenantb
  annotations:
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  mtls:
    mode: STRICT
---
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata:
  name: extauthz
  namespace: tenantb
  labels:
    app.kubernetes.io/managed-by: extauthz
    extauthz.dev/tenant: tenantb
  annotations:
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  action: ALLOW
  rules:
  - from:
    - source:
        namespaces:
        - istio-system
    to:
    - operation:
        hosts:
        - studio.tenantb.example.com
        - studio.tenantb.example.com:*
---
apiVersion: networking.istio.io/v1
kind: Sidecar
metadata:
  name: extauthz
  namespace: tenantb
  labels:
    app.kubernetes.io/managed-by: extauthz
    extauthz.dev/tenant: tenantb
  annotations:
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  egress:
  - hosts:
    - ./*
    - istio-system/*
    - default/kubernetes.default.svc.cluster.local
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata:
  name: extauthz
  namespace: istio-system
  labels:
    app.kubernetes.io/managed-by: extauthz
spec:
  hosts:
  - auth.example.com
  gateways:
  - istio-system/extauthz-extauthz-auth-tls
  exportTo:
  - '.'
  http:
  - name: extauthz-to-https
    match:
    - port: 80
    redirect:
      scheme: https
  - name: extauthz-auth
    route:
    - destination:
        host: extauthz.extauthz.svc.cluster.local
        port:
          number: 9000
---
apiVersion: networking.istio.io/v1
kind: Gateway
metadata:
  name: extauthz-extauthz-auth-tls
  namespace: istio-system
  labels:
    app.kubernetes.io/managed-by: extauthz
spec:
  selector:
    istio: ingressgateway
  servers:
  - port:
      number: 443
      name: https-443
      protocol: HTTPS
    hosts:
    - istio-system/auth.example.com
    tls:
      mode: SIMPLE
      credentialName: extauthz-auth-tls
  - port:
      number: 80
      name: http-80
      protocol: HTTP
    hosts:
    - istio-system/auth.example.com
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata:
  name: extauthz-to-https
  namespace: istio-system
  labels:
    app.kubernetes.io/managed-by: extauthz
spec:
  hosts:
  - '*.example.com'
  gateways:
  - istio-system/extauthz
  exportTo:
  - '.'
  http:
  - name: extauthz-to-https
    match:
    - port: 80
    redirect:
      scheme: https
---
apiVersion: networking.istio.io/v1
kind: Gateway
metadata:
  name: extauthz
  namespace: istio-system
  labels:
    app.kubernetes.io/managed-by: extauthz
spec:
  selector:
    istio: ingressgateway
  servers:
  - port:
      number: 80
      name: http-80
      protocol: HTTP
    hosts:
    - istio-system/*.example.com
---
apiVersion: networking.istio.io/v1
kind: Gateway
metadata:
  name: extauthz-acme-tls
  namespace: istio-system
  labels:
    app.kubernetes.io/managed-by: extauthz
spec:
  selector:
    istio: ingressgateway
  servers:
  - port:
      number: 443
      name: https-443
      protocol: HTTPS
    hosts:
    - istio-system/flow.acme.test
    tls:
      mode: SIMPLE
      credentialName: acme-tls
  - port:
      number: 80
      name: http-80
      protocol: HTTP
    hosts:
    - istio-system/flow.acme.test
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata:
  name: extauthz.tenanta
  namespace: istio-system
  labels:
    app.kubernetes.io/managed-by: extauthz
    extauthz.dev/tenant: tenanta
spec:
  hosts:
  - '*.tenanta.example.com'
  - tenanta.example.com
  gateways:
  - istio-system/extauthz-tenanta-tls
  exportTo:
  - '.'
  http:
  - name: extauthz-to-https
    match:
    - port: 80
    redirect:
      scheme: https
  - name: extauthz-no-module
    directResponse:
      status: 404
      body:
        string: Nothing is routed at this address.
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata:
  name: extauthz.tenanta.dataflow
  namespace: istio-system
  labels:
    app.kubernetes.io/managed-by: extauthz
    extauthz.dev/tenant: tenanta
spec:
  hosts:
  - dataflow.tenanta.example.com
  - flow.acme.test
  gateways:
  - istio-system/extauthz-acme-tls
  - istio-system/extauthz-tenanta-tls
  exportTo:
  - '.'
  http:
  - name: extauthz-to-https
    match:
    - port: 80
    redirect:
      scheme: https
  - name: extauthz-streams-3600s
    match:
    - headers:
        x-tenant-id:
          exact: tenanta
        x-module-id:
          exact: dataflow
    route:
    - destination:
        host: dataflow.tenanta.svc.cluster.local
        port:
          number: 80
  - name: extauthz-out-of-date
    directResponse:
      status: 503
      body:
        string: The gateway's routes are out of date. Its operator must render them again.
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata:
  name: extauthz.tenanta.datalab
  namespace: istio-system
  labels:
    app.kubernetes.io/managed-by: extauthz
    extauthz.dev/tenant: tenanta
spec:
  hosts:
  - datalab.tenanta.example.com
  gateways:
  - istio-system/extauthz-tenanta-tls
  exportTo:
  - '.'
  http:
  - name: extauthz-to-https
    match:
    - port: 80
    redirect:
      scheme: https
  - name: extauthz-streams-28800s
    match:
    - headers:
        x-tenant-id:
          exact: tenanta
        x-module-id:
          exact: datalab
    route:
    - destination:
        host: proxy-public.tenanta.svc.cluster.local
        port:
          number: 80
  - name: extauthz-out-of-date
    directResponse:
      status: 503
      body:
        string: The gateway's routes are out of date. Its operator must render them again.
---
apiVersion: networking.istio.io/v1
kind: Gateway
metadata:
  name: extauthz-tenanta-tls
  namespace: istio-system
  labels:
    app.kubernetes.io/managed-by: extauthz
    extauthz.dev/tenant: tenanta
spec:
  selector:
    istio: ingressgateway
  servers:
  - port:
      number: 443
      name: https-443
      protocol: HTTPS
    hosts:
    - istio-system/*.tenanta.example.com
    - istio-system/tenanta.example.com
    tls:
      mode: SIMPLE
      credentialName: tenanta-tls
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata:
  name: extauthz.tenantb
  namespace: istio-system
  labels:
    app.kubernetes.io/managed-by: extauthz
    extauthz.dev/tenant: tenantb
spec:
  hosts:
  - '*.tenantb.example.com'
  - tenantb.example.com
  gateways:
  - istio-system/extauthz-tenantb-tls
  exportTo:
  - '.'
  http:
  - name: extauthz-to-https
    match:
    - port: 80
    redirect:
      scheme: https
  - name: extauthz-no-module
    directResponse:
      status: 404
      body:
        string: Nothing is routed at this address.
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata:
  name: extauthz.tenantb.studio
  namespace: istio-system
  labels:
    app.kubernetes.io/managed-by: extauthz
    extauthz.dev/tenant: tenantb
spec:
  hosts:
  - studio.tenantb.example.com
  gateways:
  - istio-system/extauthz-tenantb-tls
  exportTo:
  - '.'
  http:
  - name: extauthz-to-https
    match:
    - port: 80
    redirect:
      scheme: https
  - name: extauthz-instances-80-3600s
    match:
    - headers:
        x-tenant-id:
          exact: tenantb
        x-module-id:
          exact: studio
    route:
    - destination:
        host: studio.tenantb.svc.cluster.local
        port:
          number: 80
  - name: extauthz-out-of-date
    directResponse:
      status: 503
      body:
        string: The gateway's routes are out of date. Its operator must render them again.
---
apiVersion: networking.istio.io/v1
kind: Gateway
metadata:
  name: extauthz-tenantb-tls
  namespace: istio-system
  labels:
    app.kubernetes.io/managed-by: extauthz
    extauthz.dev/tenant: tenantb
spec:
  selector:
    istio: ingressgateway
  servers:
  - port:
      number: 443
      name: https-443
      protocol: HTTPS
    hosts:
    - istio-system/*.tenantb.example.com
    - istio-system/tenantb.example.com
    tls:
      mode: SIMPLE
      credentialName: tenantb-tls
