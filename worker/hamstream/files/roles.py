"""What a mail is to its owner, judged by the names that mail programs give their folders."""

import re
import unicodedata
from typing import NamedTuple

# INBOX stands for all the mail that an account has received and keeps outside its Junk folder.
JUNK, TRASH, DRAFTS, SENT, INBOX = "junk", "trash", "drafts", "sent", "inbox"
# SUSPECT mail is flagged as junk but lies elsewhere. OTHER is fit for no label, such as a chat.
SUSPECT, OTHER = "suspect", "other"

NOT_HAM = frozenset({JUNK, SUSPECT, TRASH, DRAFTS, SENT, OTHER})
NOT_SPAM = frozenset({INBOX, TRASH, DRAFTS, SENT, OTHER})
NOT_HAM_OR_SPAM = NOT_HAM - {JUNK}


class Mark(NamedTuple):
    """The role that a flag or a Gmail label gives one mail, and how a notice words that."""

    role: str
    why: str


DELETED = Mark(TRASH, "flagged as deleted")
DRAFT = Mark(DRAFTS, "flagged as a draft")
FLAGGED_AS_JUNK = Mark(SUSPECT, "flagged as junk, but not in a junk folder")

_ARCHIVE, _NOT_JUNK = "archive", "not junk"
_NAMES = {
    JUNK: """junk, spam, junk e-mail, junk mail, bulk, bulk mail, quarantine, spamverdacht,
        unerwünscht, courrier indésirable, indésirables, pourriel, pourriels, correo no deseado,
        no deseado, posta indesiderata, indesiderata, lixo eletrônico, lixo eletrónico,
        ongewenste e-mail, ongewenst, skräppost, søppelpost, uønsket e-post, uønsket mail,
        roskaposti, wiadomości-śmieci, nevyžádaná pošta, levélszemét, istenmeyen, gereksiz,
        correu brossa, thư rác, ανεπιθύμητα, спам, нежелательная почта, ספאם, דואר זבל,
        الرسائل غير المرغوب فيها, स्पैम, สแปม, จดหมายขยะ, 迷惑メール, 垃圾邮件, 垃圾郵件, 스팸,
        스팸함""",
    TRASH: """trash, bin, deleted, deleted items, deleted messages, expunged, papierkorb, gelöscht,
        gelöschte elemente, gelöschte objekte, corbeille, éléments supprimés, papelera,
        elementos eliminados, cestino, posta eliminata, lixeira, lixo, caixote do lixo,
        itens excluídos, prullenbak, verwijderde items, papperskorg, papperskorgen, papirkurv,
        roskakori, kosz, koš, kuka, coș de gunoi, çöp kutusu, paperera, sampah, thùng rác,
        κάδος απορριμμάτων, корзина, удаленные, удалённые, кошик, кошче, אשפה, المهملات, ट्रैश,
        ถังขยะ, ゴミ箱, 削除済みアイテム, 已删除, 已删除邮件, 垃圾桶, 휴지통""",
    DRAFTS: """drafts, draft, templates, entwürfe, entwurf, brouillons, brouillon, borradores,
        borrador, bozze, bozza, rascunhos, rascunho, concepten, utkast, kladder, luonnokset,
        kopie robocze, wersje robocze, koncepty, piszkozatok, ciorne, taslaklar, esborranys, draf,
        thư nháp, πρόχειρα, черновики, чернетки, чернови, טיוטות, المسودات, ड्राफ़्ट, ร่างจดหมาย,
        下書き, 草稿, 草稿箱, 임시보관함""",
    SENT: """sent, sent items, sent mail, sent messages, outbox, unsent messages, gesendet,
        gesendete elemente, gesendete objekte, postausgang, envoyé, envoyés, éléments envoyés,
        messages envoyés, enviado, enviados, enviadas, elementos enviados, itens enviados,
        e-mails enviados, correio enviado, inviata, inviati, posta inviata, verzonden,
        verzonden items, verzonden berichten, skickat, sendt, sendte mails, lähetetyt, wysłane,
        elementy wysłane, odeslané, odesláno, odeslaná pošta, elküldött levelek, elküldve, trimise,
        gönderilmiş postalar, gönderilenler, enviats, terkirim, đã gửi, απεσταλμένα, отправленные,
        надіслані, изпратени, נשלחו, דואר יוצא, البريد المرسل, भेजे गए, ส่งแล้ว, 送信済み,
        送信済みメール, 送信済みアイテム, 已发送, 已发送邮件, 已发邮件, 寄件備份, 보낸편지함""",
    INBOX: """inbox, posteingang, boîte de réception, bandeja de entrada, recibidos,
        posta in arrivo, caixa de entrada, postvak in, inkorgen, innboks, indbakke, postilaatikko,
        saapuneet, odebrane, doručené, doručená pošta, beérkező levelek, mesaje primite,
        gelen kutusu, safata d'entrada, kotak masuk, hộp thư đến, εισερχόμενα, входящие, вхідні,
        דואר נכנס, البريد الوارد, इनबॉक्स, กล่องจดหมาย, 受信トレイ, 收件箱, 收件匣, 받은편지함""",
    _ARCHIVE: "archive, archives, archived, all mail",
    _NOT_JUNK: "ham, not spam, not junk, no spam, non spam",
}
_IMAP_UTF7 = re.compile(r"&([A-Za-z0-9+,]+)-")


def _letters(name: str) -> str:
    """Without case, accents, spacing and numbers: "Sent-Mail 2024" is "sentmail"."""
    return "".join(filter(str.isalpha, unicodedata.normalize("NFKD", name).casefold()))


_KINDS = {_letters(name): kind for kind, names in _NAMES.items() for name in names.split(",")}


def _from_imap_utf7(match: re.Match[str]) -> str:
    return f"+{match[1].replace(',', '/')}-".encode().decode("utf-7", "replace")


def folder_role(name: str, parent: str | None = None) -> str | None:
    """The role of a folder or mbox file that lies in a folder of the role `parent`.

    Dots part the levels, as in `.INBOX.Junk.2024`. The first role holds for all levels below it,
    but for INBOX, below which some servers keep every folder, and for a `Junk.Not spam`.
    """
    role = parent
    for level in _IMAP_UTF7.sub(_from_imap_utf7, name).split("."):
        kind = _KINDS.get(_letters(level))
        if kind and (role in (None, INBOX) or (role, kind) == (JUNK, _NOT_JUNK)):
            role = INBOX if kind in (_ARCHIVE, _NOT_JUNK) else kind
    return role


def label_role(label: str) -> str | None:
    """The role of a Gmail label. Here INBOX is the inbox alone, since sent mail is archived too."""
    kind = _KINDS.get(_letters(label.removeprefix("[Imap]/")))
    return None if kind in (_ARCHIVE, _NOT_JUNK) else kind
