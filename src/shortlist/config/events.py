"""The usual types of event, and `[events]`, which gives each type its role."""

import re
from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import BeforeValidator, model_validator

from shortlist.config.section import Section
from shortlist.errors import InputError

type Role = Literal["target", "signals", "negative", "ignore"]
type Roles = dict[str, Role]
"""The types that some data has, each with its role. It is empty for data without types."""

ROLES: tuple[Role, ...] = ("target", "signals", "negative", "ignore")
UNTYPED = ""
"""The type of an event that has none. It is a target."""
_NAMED_IN_A_MESSAGE = 5


class UsualType(NamedTuple):
    role: Role
    deed: str
    """What a reason says that the customer did. The braces stand for the item."""
    spellings: str
    """Its other names, in lower case and without spacing."""


# From the most telling down: a reason gives the first that is true.
USUAL_TYPES = {
    "purchase": UsualType(
        "target",
        "bought {}",
        "purchases purchased buy buys bought order orders ordered transaction sale sales sold conversion "
        "ordercompleted completedorder checkoutcompleted placedorder orderedproduct purchasecomplete",
    ),
    "refund": UsualType("target", "", "refunds refunded return returns returned orderrefunded"),
    "rating": UsualType("target", "rated {}", "rate rated review reviewed"),
    "checkout_start": UsualType(
        "signals", "took {} to the checkout", "begincheckout checkoutstarted startedcheckout initiatecheckout"
    ),
    "cart": UsualType(
        "signals",
        "added {} to your cart",
        "carts addtocart addedtocart addcart cartadd basket addtobasket addtobag productadded productaddedtocart",
    ),
    "wishlist": UsualType(
        "signals",
        "saved {}",
        "wish addtowishlist addedtowishlist wishlistadd productaddedtowishlist fav favorite favourite save saved "
        "bookmark",
    ),
    "like": UsualType("signals", "liked {}", "likes liked thumbsup"),
    "share": UsualType("signals", "shared {}", "shared productshared"),
    "play": UsualType("signals", "played {}", "plays played watch watched listen listened"),
    "click": UsualType("signals", "clicked on {}", "clicks clicked selectitem productclick productclicked tap"),
    "view": UsualType(
        "signals",
        "viewed {}",
        "views viewed pv pageview viewitem itemview viewproduct productview productviewed viewedproduct viewcontent "
        "detail detailview detailpageview",
    ),
    "removal": UsualType(
        "negative",
        "",
        "remove removed removefromcart removedfromcart removecart cartremove removefrombasket productremoved "
        "productremovedfromcart removefromwishlist productremovedfromwishlist",
    ),
    "dislike": UsualType("negative", "", "dislikes disliked thumbsdown notinterested hide"),
    "impression": UsualType("ignore", "", "impressions viewitemlist productlistviewed"),
}
_USUAL_NAMES = {
    spelling: name
    for name, usual in USUAL_TYPES.items()
    for spelling in (name.replace("_", ""), *usual.spellings.split())
}


@lru_cache(1024)
def type_name(written: str) -> str:
    """The name under which a type is stored: `cart` for `AddToCart`, and `quote_request` for `Quote Request`."""
    words = re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", written).casefold()).strip("_")
    return _USUAL_NAMES.get(words.replace("_", ""), words or written.strip())


def _as_names(value: object) -> object:
    if not isinstance(value, list | tuple):
        value = [value]
    return [type_name(str(name)) if type(name) in (str, int) else name for name in value]


Types = Annotated[tuple[str, ...], BeforeValidator(_as_names)]


class EventSettings(Section):
    """The role of each [type of event](events.md). A usual type that is not named here keeps its usual role."""

    target: Types = ()
    """What the lists predict, and what makes an item the customer's own. Usually purchases and ratings."""
    signals: Types = ()
    """Signs of interest, whose worth the ranker learns. Usually views, clicks, carts and wish lists."""
    negative: Types = ()
    """Events that keep their item off the customer's list. Usually removals and dislikes."""
    ignore: Types = ()
    """Events that are loaded and not used. Usually impressions."""

    @model_validator(mode="after")
    def _one_role_each(self) -> Self:
        for name, role in self.named.items():
            if (first := next(one for one in ROLES if name in getattr(self, one))) != role:
                raise ValueError(f"'{name}', in one spelling or another, is under both {first} and {role}")
        if UNTYPED in self.named:
            raise ValueError("a type cannot be blank")
        return self

    @property
    def named(self) -> Roles:
        return {name: role for role in ROLES for name in getattr(self, role)}

    def unknown(self, names: Iterable[str]) -> list[str]:
        """The types that have no role."""
        return sorted(set(names) - {UNTYPED, *USUAL_TYPES, *self.named})

    def role_of(self, name: str) -> Role:
        if self.unknown([name]):
            raise InputError(f"The events have a type that is not known. {advice_on([name])}")
        return "target" if name == UNTYPED else self.named.get(name) or USUAL_TYPES[name].role

    def roles(self, names: Collection[str]) -> Roles:
        """The roles in data that has these types. With no target among them, the usual signals are the targets."""
        if set(names) <= {UNTYPED}:
            return {}
        roles = {name: self.role_of(name) for name in sorted(names)}
        if any(role == "target" and name != "refund" for name, role in roles.items()):
            return roles
        if not (promoted := [name for name, role in roles.items() if role == "signals" and name not in self.named]):
            raise InputError(
                f"There is nothing to predict, as no type of event is a target: the data has {', '.join(roles)}. "
                "Name one as target under [events] in shortlist.toml."
            )
        return roles | dict.fromkeys(promoted, "target")


def advice_on(unknown: list[str]) -> str:
    """How to give some types a role."""
    names = ", ".join(f"'{name[:40]}'" for name in unknown[:_NAMED_IN_A_MESSAGE])
    more = f" and {len(unknown) - _NAMED_IN_A_MESSAGE} more" * (len(unknown) > _NAMED_IN_A_MESSAGE)
    return (
        f"Put {names}{more} under [events] in shortlist.toml, in the list target, signals, negative or ignore. "
        "If the column holds something else, set source.event_type = false."
    )
