"""The pages on which a member makes a token, for themselves or for a terminal that waits."""

from extauthz.authenticators.contract import Identity
from extauthz.config.snapshot import Tenant
from extauthz.home.orders import NAME_CHARACTERS, Order, Orders, mistake_in, new_token, token_settings
from extauthz.home.terminals import Terminal, Terminals, address_of
from extauthz.home.views import module_titles, render
from extauthz.login.round_trip import ProviderLogin
from extauthz.people.people import People
from extauthz.policy.http.messages import Respond
from extauthz.policy.http.personal_tokens import CONSOLE_API
from extauthz.policy.reasons import Reason, Refusal
from extauthz.sessions.record import Session, limits_of, token_id
from extauthz.traffic.visit import Visit

Form = dict[str, list[str]]

_DAY = 86400
_USUAL_LIVES = (_DAY, 7 * _DAY, 30 * _DAY, 90 * _DAY)
_UNKNOWN_CODE = "No terminal is waiting with that code. Check it, or run extauthz login again."


def field(form: Form, name: str) -> str:
    return form.get(name, [""])[0].strip()


class TokenPages:
    def __init__(self, people: People, login: ProviderLogin, terminals: Terminals) -> None:
        self._people = people
        self._login = login
        self._terminals = terminals
        self._orders = Orders(people)

    async def new(self, visit: Visit, tenant: Tenant, identity: Identity, _: Form) -> Respond:
        seconds = min(30 * _DAY, token_settings(tenant).max_age)
        return await self._form(visit, tenant, identity, Order("", "", [], seconds))

    async def ask_for_code(self, visit: Visit, tenant: Tenant, identity: Identity, _: Form) -> Respond:
        token_settings(tenant)
        return _code_page(tenant, identity)

    async def take_code(self, visit: Visit, tenant: Tenant, identity: Identity, form: Form) -> Respond:
        code, declines = field(form, "code"), "decline" in form
        if not (terminal := await self._terminals.find(visit, tenant, code, use_up=declines)):
            return _code_page(tenant, identity, _UNKNOWN_CODE)
        if declines:
            await self._terminals.stop_waiting(tenant, terminal.token_id)
            return render("declined", "The terminal was refused", tenant=tenant)
        asked = Order("", terminal.name, terminal.modules, terminal.seconds)
        return await self._form(visit, tenant, identity, asked, terminal, code)

    async def order(self, visit: Visit, tenant: Tenant, identity: Identity, form: Form) -> Respond:
        assert identity.session
        code, terminal = field(form, "code"), None
        if "code" in form and not (terminal := await self._terminals.find(visit, tenant, code)):
            return _code_page(tenant, identity, _UNKNOWN_CODE)
        life, modules = field(form, "seconds"), sorted(set(form.get("module", [])))
        seconds = int(life) if life.isdecimal() and len(life) < 12 else 0
        held_token = terminal.token_id if terminal else None
        order = Order(identity.session.id, field(form, "name"), modules, seconds, held_token)
        mistake = mistake_in(tenant, order.name, modules, seconds)
        if CONSOLE_API in modules and not await self._administers(visit, tenant, identity):
            mistake = "Only an administrator can make a token for the console's API."
        if terminal and "mine" not in form:
            mistake = "Confirm that you started this sign-in yourself."
        if mistake:
            return await self._form(visit, tenant, identity, order, terminal, code, mistake)
        await self._orders.check_room(visit, tenant, identity.session)
        if terminal and not await self._terminals.find(visit, tenant, code, use_up=True):
            return _code_page(tenant, identity, _UNKNOWN_CODE)
        key = await self._orders.place(visit, tenant, order)
        return await self._login.start_for_token(visit, tenant, key)

    async def after_login(self, visit: Visit, tenant: Tenant, key: str, login: Session) -> Respond:
        """This answer is the only place where the token is ever shown."""
        order, secret = await self._orders.take(visit, tenant, key), new_token(tenant)
        if order.token_id and not await self._terminals.is_waiting(tenant, order.token_id):
            raise Refusal(Reason.BAD_REQUEST, "The terminal has stopped waiting. Run extauthz login again.")
        try:
            token = await self._orders.fill(visit, tenant, order, login, order.token_id or token_id(secret))
        finally:
            if order.token_id:
                await self._terminals.stop_waiting(tenant, order.token_id)
        titles = module_titles(tenant)
        return render(
            "made",
            "Your terminal is signed in" if order.token_id else "Copy your token now",
            tenant=tenant,
            secret=None if order.token_id else secret,
            name=order.name,
            applications=[titles.get(each, each) for each in order.modules],
            ends=token.ends_at(limits_of(tenant, token)),
            is_cut_short=not token.refresh_token and token.id_expires < token.deadline,
            example=next((site.origin for site in tenant.sites if site.module.id in order.modules), None),
        )

    async def _administers(self, visit: Visit, tenant: Tenant, identity: Identity) -> bool:
        return await self._people.administers(visit.snapshot, tenant, identity.caller, identity.subject_key)

    async def _form(
        self,
        visit: Visit,
        tenant: Tenant,
        identity: Identity,
        order: Order,
        terminal: Terminal | None = None,
        code: str = "",
        mistake: str | None = None,
    ) -> Respond:
        found = await self._people.applications(visit.snapshot, identity.caller, identity.subject_key or "")
        offered = {each.site.module.id for each in found if not each.is_guest}
        offered |= set(order.modules) - {CONSOLE_API}
        if await self._administers(visit, tenant, identity):
            offered.add(CONSOLE_API)
        longest = token_settings(tenant).max_age
        return render(
            "new",
            "Sign in a terminal as you?" if terminal else "New personal token",
            400 if mistake else 200,
            tenant=tenant,
            user=identity.user,
            order=order,
            name_characters=NAME_CHARACTERS,
            choices={module: title for module, title in module_titles(tenant).items() if module in offered},
            lives=sorted({each for each in (*_USUAL_LIVES, longest, order.seconds) if 0 < each <= longest}),
            terminal=terminal,
            code=code,
            address=address_of(visit.request),
            now=self._people.clock(),
            mistake=mistake,
        )


def _code_page(tenant: Tenant, identity: Identity, mistake: str | None = None) -> Respond:
    status = 400 if mistake else 200
    return render("code", "Sign in a terminal", status, tenant=tenant, user=identity.user, mistake=mistake)
