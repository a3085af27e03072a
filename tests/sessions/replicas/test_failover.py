"""A real Sentinel set loses its primary while requests flow through Envoy to two replicas."""

from tests.sessions.replicas.traffic import Traffic
from tests.sessions.users import ALLOWED, SIGNED_OUT, ask_both, new_user, sign_in
from tests.support.processes import wait_until
from tests.support.real.redis import SentinelSet
from tests.support.stack import Stack, two_tenants


def test_sessions_and_revocations_outlive_the_primary(tmp_path, provider, command):
    with SentinelSet(tmp_path) as group:
        addresses = ",".join(f"{host}:{port}" for host, port in group.addresses)
        store = {"url": f"redis+sentinel://{addresses}/{group.service_name}"}
        with Stack(tmp_path, two_tenants(provider.issuer, store=store), replicas=2) as stack:

            def revoke(browser):
                words = "sessions", "revoke", "--tenant", "tenantA", "--user", browser.user
                return command(stack.service.path, *words)

            before, after = sign_in(stack, new_user(provider)), sign_in(stack, new_user(provider))
            old, standby = group.servers
            standby.freeze()
            unconfirmed = revoke(before)
            standby.thaw()
            assert (unconfirmed.exit_code, "not confirmed" in unconfirmed.stderr) == (1, True)
            wait_until(lambda: revoke(before).exit_code == 0, "a confirmed revocation")

            with Traffic(stack, provider) as traffic:
                old.kill()
                traffic.wait_for("store_unavailable")
                assert group.wait_for_new_primary(old) is standby
                print(f"steady {traffic.wait_until_steady():.1f} s after the promotion")
            traffic.assert_only("store_unavailable")

            wait_until(lambda: ask_both(stack, after) == ALLOWED, "both replicas")
            assert ask_both(stack, before) == SIGNED_OUT
            wait_until(lambda: revoke(after).exit_code == 0, "a revocation on the new primary")
            wait_until(lambda: ask_both(stack, after) == SIGNED_OUT, "both to refuse", seconds=5)
            sign_in(stack, new_user(provider))
            assert len(stack.logs(event="serving")) == 2
