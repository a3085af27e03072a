"""Settles which of the offered tenants are served, when they share a name or need the same thing."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from extauthz.common.limits import TENANTS
from extauthz.config.compiling.collisions import Loss, find_losses, without
from extauthz.config.problems import Problem
from extauthz.config.snapshot import Tenant
from extauthz.config.sources.drafts import Draft
from extauthz.config.sources.main_file import MainFile
from extauthz.config.sources.versions import Offer, Versions


def settle(main: MainFile, offers: list[Offer], versions: Versions) -> tuple[dict[str, Tenant], set[str]]:
    """Returns the served tenants by id, and the names and hosts that are claimed but not served.

    Afterwards each offer holds its tenant as it is served, if it is, and the reasons for what it lost.
    The few tenants of the main file that have a namesake or lose something are added to `offers`.
    """
    tenants = {tenant.id: tenant for tenant in main.tenants}
    if not offers:
        return tenants, set()

    def offer_inline(tenant_id: str) -> None:
        tenant = tenants.pop(tenant_id)
        resource = main.resource(tenant.name)
        offers.append(Offer(resource, (), tenant, resource.document["spec"], inline=True))

    for tenant_id in tenants.keys() & {each.id for each in offers}:
        offer_inline(tenant_id)
    _settle_names(offers, versions)

    losses = _losses(main, tenants, offers)
    for tenant in losses:
        if tenants.get(tenant.id) is tenant:
            offer_inline(tenant.id)
    unserved = {loss.host for lost in losses.values() for loss in lost if loss.host}
    past_limit = len(tenants) + len(offers) > TENANTS
    for offer in sorted(offers, key=lambda each: (not each.inline, each.id)) if past_limit else offers:
        if (claimant := offer.tenant or offer.claimant) and (lost := losses.get(claimant)):
            offer.collides = not offer.problems
            offer.problems += [loss.problem for loss in lost]
            offer.tenant = offer.tenant and without(offer.tenant, lost)
        if offer.tenant and len(tenants) >= TENANTS:
            offer.tenant = None
            offer.problems.append(Problem((), f"is past the limit of {TENANTS:,} tenants"))
        if offer.tenant:
            tenants[offer.id] = offer.tenant
        else:
            unserved |= offer.words()
    return tenants, unserved


def _settle_names(offers: list[Offer], versions: Versions) -> None:
    """The first in rank has the name, even while it is invalid. What the others deny holds for it too,
    because whoever suspends a tenant may have edited the wrong copy."""
    by_name: dict[str, list[Offer]] = {}
    for each in offers:
        by_name.setdefault(each.id, []).append(each)
    for namesakes in (each for each in by_name.values() if len(each) > 1):
        namesakes.sort(key=lambda each: (_rank(each), each.resource.origin))
        first, *others = namesakes
        tied = [each for each in others if _rank(each) == _rank(first) and each.entry != first.entry]
        if first.tenant and not tied:
            written = [each.entry or {} for each in others]
            written += [draft.content for each in others for draft in each.drafts]
            versions.restrict(first, [Draft(each, whole=False) for each in written])
        for each in namesakes if tied else others:
            holder = tied[0] if each is first else first
            message = f"tenant {holder.resource.name} has this name already, in {holder.resource.origin}"
            message += "; case is ignored, and neither is served" if tied else "; case is ignored"
            each.problems.append(Problem((), message))
            each.claimant, each.tenant = each.tenant or each.claimant, None


def _rank(offer: Offer) -> int:
    if offer.inline:
        return 0
    if offer.resource.position is None:
        return 2
    return 1 if Path(offer.resource.origin).stem.lower() == offer.id else 3


def _losses(main: MainFile, inline: Mapping[str, Tenant], offers: list[Offer]) -> dict[Tenant, list[Loss]]:
    """A tenant that is not served still claims what it names, or a typo would hand its host to a rival."""
    settings = main.compiler.settings
    claims = [(each, tenant) for each in offers if (tenant := each.tenant or each.claimant)]
    senior = [*inline.values(), *(tenant for each, tenant in claims if each.inline)]
    junior = [tenant for each, tenant in claims if not each.inline]
    losses = find_losses([*senior, *junior], settings, inline=len(senior))
    unreadable = (each for each in offers if not each.tenant and not each.claimant)
    mentions = {word: each for each in unreadable for word in each.words()}
    for tenant in junior if mentions else ():
        for loss in _hosts_mentioned(tenant, mentions, settings.domain):
            losses.setdefault(tenant, []).append(loss)
    return losses


def _hosts_mentioned(tenant: Tenant, mentions: Mapping[str, Offer], domain: str) -> Iterator[Loss]:
    for name, module in tenant.spec.modules.items():
        for host in module.hosts:
            rival = mentions.get(host)
            if rival and rival.id != tenant.id and not f".{host}".endswith(f".{tenant.id}.{domain}"):
                message = f"{host} also stands in {rival.resource.origin}, which must be mended first"
                yield Loss(Problem(("modules", name, "hosts"), message), host)
