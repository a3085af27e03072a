// npm's oidc-provider, set up by tests/support/oidc_provider.py: node provider.mjs SETTINGS.json
import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { createServer, request as send } from "node:http";
import { createRequire } from "node:module";
import { json, text } from "node:stream/consumers";
import { pathToFileURL } from "node:url";

const settings = JSON.parse(readFileSync(process.argv[2], "utf8"));
const entry = createRequire(`${settings.nodeModules}/`).resolve("oidc-provider");
const { default: Provider } = await import(pathToFileURL(entry));

const accounts = new Map(Object.entries(settings.accounts));
const calls = {};
const count = (name) => (calls[name] = (calls[name] ?? 0) + 1);
const escape = (value) => String(value).replace(/[&<>"]/g, (each) => `&#${each.charCodeAt(0)};`);
const page = (title, body = "") =>
  `<!doctype html><html lang="en"><meta charset="utf-8"><title>${title}</title><h1>${title}</h1>${body}</html>`;
const logoutUris = settings.clients.flatMap((client) => client.backchannel_logout_uri ?? []);

const provider = new Provider(settings.issuer, {
  clients: settings.clients,
  jwks: { keys: [settings.key] },
  cookies: { keys: [randomBytes(32).toString("hex")] },
  scopes: ["openid", "offline_access", "email", "login_info"],
  claims: { openid: ["sub"], profile: settings.claimNames },
  conformIdTokenClaims: settings.conformIdTokenClaims,
  rotateRefreshToken: settings.rotateRefreshTokens,
  issueRefreshToken: () => settings.refreshTokens,
  pkce: { required: () => true },
  ttl: { Grant: 86400, Interaction: 600, RefreshToken: 86400, Session: 86400, ...settings.ttl },
  findAccount: (_, id) =>
    accounts.has(id) ? { accountId: id, claims: () => ({ ...accounts.get(id), sub: id }) } : undefined,
  // Whatever is asked for is granted, so there is no consent page.
  async loadExistingGrant({ oidc }) {
    const { clientId } = oidc.client;
    const id = oidc.session.grantIdFor(clientId);
    const earlier = id && (await provider.Grant.find(id));
    const grant = earlier || new provider.Grant({ clientId, accountId: oidc.session.accountId });
    grant.addOIDCScope(oidc.params.scope);
    await grant.save();
    return grant;
  },
  // The default refuses loopback. Only the registered logout addresses are ever called.
  fetch(url, { dispatcher, ...options }) {
    if (!logoutUris.includes(String(url))) throw new Error(`not a registered logout address: ${url}`);
    const target = new URL(url);
    if (!target.hostname.endsWith(".localhost")) return fetch(target, options);
    // Not by fetch, which would drop the Host header that Envoy routes on.
    const headers = { ...Object.fromEntries(new Headers(options.headers)), host: target.host };
    target.hostname = "127.0.0.1";
    return new Promise((resolve, reject) =>
      send(target, { method: options.method, headers }, (reply) =>
        resolve(new Response(null, { status: reply.resume().statusCode })),
      )
        .on("error", reject)
        .end(String(options.body)),
    );
  },
  renderError(ctx, out) {
    ctx.type = "html";
    ctx.body = page("Error", `<pre>${escape(JSON.stringify(out))}</pre>`);
  },
  features: {
    devInteractions: { enabled: false },
    backchannelLogout: { enabled: true },
    clientCredentials: { enabled: true },
    jwtUserinfo: { enabled: true },
    revocation: { enabled: true },
    introspection: { enabled: true, allowedPolicy: () => true },
    resourceIndicators: {
      enabled: true,
      getResourceServerInfo: (_, audience) => ({ audience, scope: "", accessTokenFormat: settings.accessTokenFormat }),
    },
    rpInitiatedLogout: {
      logoutSource(ctx, form) {
        const button = '<button form="op.logoutForm" name="logout" value="yes">Sign out</button>';
        ctx.body = page("Sign out?", form + button);
      },
      postLogoutSuccessSource(ctx) {
        ctx.body = page("Signed out");
      },
    },
  },
  extraTokenClaims: (_, token) => (token.kind === "ClientCredentials" ? accounts.get(token.clientId) : undefined),
});

provider.use(async (ctx, next) => {
  await next();
  const route = ctx.oidc?.params?.grant_type === "refresh_token" ? "refresh" : ctx.oidc?.route;
  if (route) count(route === "authorization" ? "authorize" : route);
});
provider.on("backchannel.success", () => count("backchannel_ok"));
provider.on("backchannel.error", () => count("backchannel_failed"));
for (const event of ["server_error", "grant.error", "authorization.error", "backchannel.error"]) {
  provider.on(event, (_, error) => console.error(event, error.message, error.error_detail ?? ""));
}

async function interact(request, response) {
  const { prompt, grantId } = await provider.interactionDetails(request, response);
  if (prompt.name === "consent") {
    return provider.interactionFinished(request, response, { consent: { grantId } });
  }
  const form = new URLSearchParams(await text(request));
  if (form.has("cancel")) {
    const refusal = { error: "access_denied", error_description: "The user said no." };
    return provider.interactionFinished(request, response, refusal);
  }
  if (accounts.has(form.get("login"))) {
    return provider.interactionFinished(request, response, { login: { accountId: form.get("login") } });
  }
  count("login_form");
  response.setHeader("content-type", "text/html; charset=utf-8");
  const fields = `<label>User <input name="login" autofocus></label>
    <label>Password <input name="password" type="password"></label>
    <button type="submit">Sign in</button> <button name="cancel" value="yes">Cancel</button>`;
  response.end(page("Sign in", `<form method="post" action="${escape(request.url)}">${fields}</form>`));
}

async function control(request, response) {
  for (const [id, claims] of Object.entries(await json(request))) {
    if (claims) accounts.set(id, claims);
    else accounts.delete(id);
  }
  response.end(JSON.stringify(calls));
}

const serve = provider.callback();
createServer((request, response) => {
  const own = request.url === "/control" ? control : request.url.startsWith("/interaction/") && interact;
  if (!own) return serve(request, response);
  own(request, response).catch((error) => response.writeHead(400).end(String(error)));
}).listen(settings.port, "127.0.0.1");
