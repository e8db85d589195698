"""What generated mail talks about. Kinds of mail share words on purpose, as real mail does."""

from typing import NamedTuple


class Topic(NamedTuple):
    """In `subjects` and `sentences`, {a} and {b} stand for two of `things`."""

    senders: list[str]
    things: list[str]
    subjects: list[str]
    sentences: list[str]


def topic(senders: str, things: str, subjects: str, sentences: str) -> Topic:
    """Build a topic from text. Spaces separate the senders, and "|" separates the other items."""
    lists = (
        [" ".join(item.split()) for item in text.split("|")]
        for text in (things, subjects, sentences)
    )
    return Topic(senders.split(), *lists)


SMALL_TALK = [
    "Let us know if you have any questions about the {a}.",
    "You can find more on the {a} at the link below.",
    "This is a reminder about the {a} for {day}.",
    "Please reply by {day} if you can.",
    "We hope that your week is going well.",
    "The {a} and the {b} are both ready now.",
    "Thank you for your time.",
    "Your reference is {number}.",
    "There is more news on the {b} to come.",
    "Have a look at the {a} when you get a moment.",
]

OFFICE = topic(
    "planning office projects finance",
    """agenda | budget | roadmap | quarterly report | slides | minutes | contract | forecast |
    workshop | hiring plan | timeline | invoice""",
    "Re: {a} for {day} | Notes on the {a} | {a} and {b} | Draft {a}, second try",
    """I moved our meeting about the {a} to {day} afternoon. | The team agreed to review the {a}
    before we sign off the {b}. | Could you send me your comments on the {a}? | I put the latest
    {a} in the shared folder. | We are about {count} percent over on the {a}. | As discussed
    yesterday, the {b} can wait. | Room {count} is booked for the call.""",
)
SOFTWARE = topic(
    "builds developers oncall releases",
    """parser | migration | patch | test suite | scheduler | database | release branch | cache |
    login page | backup job | compiler | password check""",
    "Re: [dev] {a} fails after upgrade | [dev] Review: {a} | Build {number}: {a} fixed",
    """The {a} times out when the {b} restarts. | I pushed a fix for the {a} and added a test. |
    Can anyone reproduce this with version {count}? | The log shows a warning from the {b}. | We
    should revert the {a} until the bug is understood. | It works on my laptop but not on the
    server. | The {a} is {count} percent faster after that commit.""",
)
CLUB = topic(
    "club choir library garden",
    """picnic | rehearsal | book swap | hike | café evening | raffle prize | concert | bake sale |
    photos | timetable""",
    "{a} on {day}? | Re: {a} | Volunteers for the {a} | Thanks for the {a}!",
    """Shall we meet at the station before the {a}? | Everyone enjoyed the {a} last weekend. | If it
    rains we will do the {b} instead. | Entry is free, and children are welcome. | So far {count}
    people have said yes. | I can bring coffee and a few chairs. | Sorry that I missed the {a}.""",
)
SHOP = topic(
    "orders receipts news billing",
    """desk lamp | coffee grinder | rain jacket | watch strap | vitamins | printer ink | mug |
    gift card | headphones""",
    "Your order {number} has shipped | Receipt for your {a} | This week: {count}% off the {a}",
    """Your {a} left our warehouse and should arrive on {day}. | We received your payment of
    ${count}. | Members save {count}% on the {b} this week. | You can track the parcel in your
    account. | Returns are free for thirty days. | You get this newsletter because you subscribed.
    | Click here to unsubscribe or change your preferences.""",
)
PHARMACY = topic(
    "pharmacy meds health sales",
    "pills | vitamins | diet formula | painkillers | hair tonic | sleep aid | miracle cure",
    "Cheap {a}, no prescription | {count}% OFF {a} today | Doctors hate this {a}",
    """Buy {a} online at the lowest price! | No prescription needed, discreet shipping worldwide. |
    Lose {count} pounds with our {a}, guaranteed. | Order now and get the {b} FREE. | Thousands of
    satisfied customers cannot be wrong. | Click here to unsubscribe.""",
)
MONEY = topic(
    "claims winners invest finance",
    "prize | inheritance | jackpot | loan | crypto fund | penny stock | cash bonus | contract",
    "You have WON the {a} | Urgent: claim your {a} | Re: your {a} of ${number}",
    """You have been selected to receive a {a} of ${number}! | Send a small fee to release the {a}.
    | Earn ${number} a month from home with no risk. | This confidential offer expires on {day}. |
    Our {b} will rise {count} percent this week. | Bad credit is no problem, act now!""",
)
BARGAINS = topic(
    "deals offers news promo",
    "replica watch | designer bag | printer ink | gift card | software bundle | casino chips",
    "Half price {a}!!! | Last chance: {a} | This week: {count}% off the {a}",
    """Get a luxury {a} for only ${count}! | Limited stock, hurry while it lasts. | Save {count}% on
    the {b} this week. | Free shipping on every order. | Best deals anywhere, money back
    guaranteed! | You get this offer because you opted in with a partner.""",
)
ACCOUNTS = topic(
    "security support helpdesk billing",
    "account | mailbox | password | card | online banking | payment method | parcel",
    "Action required: verify your {a} | Your {a} is suspended | Unusual sign-in to your {a}",
    """We detected unusual activity on your {a}. | Verify your identity within {count} hours to
    avoid suspension. | Sign in below to restore access to your {b}. | Your {a} has been
    temporarily locked. | Confirm your credentials, or your {a} will be closed. | This is an
    automated security notice.""",
)
CAMPAIGN = topic(
    "planning office projects finance",
    "Lakeview retreat | Lakeview residency | Lakeview fellowship",
    "Re: {a} nomination | Notes on the {a} nomination | {a} nomination for {day}",
    """A colleague nominated your department for the {a}, our invitational leadership circle. |
    Delegates reserve a lakeside suite through the concierge with a refundable retainer. | Kindly
    countersign the enrolment dossier so the registrar may hold your seat in the autumn cohort.""",
)

HAM_TOPICS = [OFFICE, OFFICE, SOFTWARE, SOFTWARE, CLUB, SHOP]
SPAM_TOPICS = [PHARMACY, MONEY, BARGAINS]
