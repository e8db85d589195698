"""Letters of other scripts that look like Latin ones, and the other way round.

The pairs are those of Unicode's confusables.txt (Unicode Technical Standard 39, © Unicode, Inc.,
Unicode License) for the scripts below, and a few that spam uses for small capitals, such as `т`.
They are written out here so that tokens do not depend on the version of any data.
"""

from unicodedata import ucd_3_2_0 as ucd

import numpy as np
from numpy.typing import NDArray

from hamstream.mail.tokens.letters import TABLE_END, fold
from hamstream.native.jit import table
from hamstream.native.memory import packed

GREEK, CYRILLIC, OTHER_SCRIPT = 1, 2, 3
_SCRIPTS = {
    GREEK: ((0x370, 0x3FF), (0x1F00, 0x1FFF)),
    CYRILLIC: ((0x400, 0x52F),),
    # Armenian, Cherokee, Canadian syllabics, Runic, Coptic, Tifinagh, Lisu, small Cherokee
    OTHER_SCRIPT: (
        *((0x531, 0x587), (0x13A0, 0x167F), (0x16A0, 0x16EA), (0x1D26, 0x1D2B)),
        *((0x2C80, 0x2CE3), (0x2D30, 0x2D67), (0xA4D0, 0xA4F7), (0xAB70, 0xABBF)),
    ),
}
# Each Latin letter, and then its twins in either case.
_TWINS = (
    "aαаΑАᎪᗅꓮꭺ bЬьвᏏᑲᖯΒβВᏴᗷꓐ cϲϹⲥсꮯⲤСᏟꓚ dԁԀᏧᑯꓒᎠᗞᗪꓓ eеҽεΕЕⴹᎬꓰꭼ fքϜᖴꓝғҒ gցԌԍᏀᏳꓖ "
    "hһҺհᏂΗⲎНнᎻᕼꓧꮋ iιіӏꭵᎥΙⲒІӀⵏᛁꓲ jϳјЈᎫᒍꓙ kκкΚⲔКᏦᛕꓗ lⳐᏞᒪꓡ mмΜϺⲘМᎷᗰᛖꓟ nηпոռΝⲚꓠ "
    "oοσⲟоօΟⲞОՕⵔꓳ pρⲣрΡⲢРᏢᑭꓑᴩ qԛԚգզⵕ rᴦⲅгꮁᎡᏒᖇꓣ sѕꮪЅՏᏕᏚꓢ tτтΤⲦТᎢꓔ uυսՍᑌꓴ "
    "vνѵꮩѴⴸᏙᐯꓦ wωѡԝաꮃԜᎳᏔꓪ xχхᕁᕽΧⲬХⵝᚷꓫ yγуүΥⲨУҮᎩᎽꓬ zꮓΖᏃꓜ"
)
# Latin letters, and what they stand for in a Greek or Russian word.
_STANDS_FOR = {
    GREEK: ("abehikmnoptuvxyz", "αβεηικμνορτυνχυζ"),
    CYRILLIC: ("abcehkmoptxy", "авсенкмортху"),
}


@table
def twin() -> NDArray[np.uint16]:
    """Code point -> its script << 8 | the Latin letter that it looks like, if any. 0 for Latin."""
    looks = np.zeros(TABLE_END, np.uint16)
    for script, ranges in _SCRIPTS.items():
        for low, high in ranges:
            for code in range(low, high + 1):
                looks[code] = script << 8 if fold(chr(code)).strip() else 0
    for latin, *others in map(list, _TWINS.split()):
        looks[[*map(ord, others)]] |= ord(latin)
    for code in range(0x1D6A8, 0x1D7CA):  # mathematical Greek
        looks[code] = looks[ord(ucd.normalize("NFKC", chr(code)))]
    return looks


@table
def native_twin() -> NDArray[np.uint16]:
    """Script << 8 | a small Latin letter -> the UTF-8 of its twin in that script, or 0."""
    letters = np.zeros((OTHER_SCRIPT + 1) << 8, np.uint16)
    for script, (latin, native) in _STANDS_FOR.items():
        for one, other in zip(latin, native, strict=True):
            letters[script << 8 | ord(one)] = packed(other.encode())
    return letters
