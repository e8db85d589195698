"""The labels by which mail names each charset, keyed by the Python codec that reads it.

They are those of the WHATWG Encoding Standard, and others that mail programs write. Python's own
aliases are not used: they differ between its versions, and all workers must read a mail alike.
A label has no punctuation and no leading "x-" here, and a codec's name is a label too.

Senders name an old standard and use the bytes of its successor, as browsers assume too. So
ISO-8859-1 is listed under cp1252, and GB2312 under gb18030.
"""

SINGLE_BYTE = {
    "cp1250": "1250 win1250 windows1250",
    "cp1251": "1251 win1251 windows1251",
    "cp1252": "1252 win1252 windows1252 8859 cp819 csisolatin1 ibm819 iso8859 iso88591 "
    "iso885911987 isoir100 l1 latin latin1 userdefined",
    "cp1253": "1253 win1253 windows1253",
    "cp1254": "1254 win1254 windows1254 csisolatin5 iso88599 iso885991989 isoir148 l5 latin5",
    "cp1255": "1255 win1255 windows1255",
    "cp1256": "1256 win1256 windows1256",
    "cp1257": "1257 win1257 windows1257",
    "cp1258": "1258 win1258 windows1258",
    "cp437": "437 cspc8codepage437 ibm437",
    "cp850": "850 cspc850multilingual ibm850",
    "cp852": "852 cspcp852 ibm852",
    "cp866": "866 csibm866 ibm866",
    "cp874": "874 dos874 ms874 windows874 iso885911 iso8859112001 isoir166 thai tis620 tis6200 "
    "tis62025290 tis62025291",
    "iso8859_2": "csisolatin2 iso885921987 isoir101 l2 latin2",
    "iso8859_3": "csisolatin3 iso885931988 isoir109 l3 latin3",
    "iso8859_4": "csisolatin4 iso885941988 isoir110 l4 latin4",
    "iso8859_5": "csisolatincyrillic cyrillic iso885951988 isoir144",
    "iso8859_6": "arabic asmo708 csiso88596e csiso88596i csisolatinarabic ecma114 iso885961987 "
    "iso88596e iso88596i isoir127",
    "iso8859_7": "csisolatingreek ecma118 elot928 greek greek8 iso885971987 isoir126 suneugreek",
    "iso8859_8": "csiso88598e csiso88598i csisolatinhebrew hebrew iso885981988 iso88598e "
    "iso88598i isoir138 logical visual",
    "iso8859_10": "csisolatin6 iso8859101992 isoir157 l6 latin6",
    "iso8859_13": "l7 latin7",
    "iso8859_14": "iso8859141998 isoceltic isoir199 l8 latin8",
    "iso8859_15": "csisolatin9 l9 latin9",
    "iso8859_16": "iso8859162001 isoir226 l10 latin10",
    "koi8_r": "cskoi8r koi koi8",
    "koi8_u": "koi8ru",
    "mac_roman": "csmacintosh mac macintosh",
    "mac_cyrillic": "macukrainian",
}
UTF8 = {
    "utf_8": "cp65001 u8 unicode11utf8 unicode20utf8 utf utf8ucs2 utf8ucs4 646 ansix341968 "
    "ansix341986 ascii cp367 csascii ibm367 iso646irv1991 iso646us isoir6 us usascii",
}
MULTI_BYTE = {
    "gb18030": "936 chinese cp936 csgb2312 csiso58gb231280 euccn eucgb2312cn gb180302000 gb2312 "
    "gb23121980 gb231280 gbk isoir58 macsimpchinese ms936 windows936",
    "cp950": "950 big5 big5tw chinesebig5 cnbig5 csbig5 mactradchinese ms950 xbig5",
    "big5hkscs": "hkscs",
    "cp932": "932 csshiftjis macjapanese ms932 mskanji shiftjis sjis windows31j",
    "euc_jp": "cseucpkdfmtjapanese ujis",
    "cp949": "949 cseuckr csksc56011987 euckr isoir149 korean ksc5601 ksc56011987 ksc56011989 "
    "ksx1001 mackorean ms949 uhc windows949",
    "johab": "cp1361 ms1361",
}
SHIFTING = {
    "utf_7": "u7 unicode11utf7",
    "hz": "hzgb hzgb2312",
    "iso2022_jp_ext": "cp50220 cp50221 csiso2022jp iso2022jp iso2022jp1 iso2022jp2",
    "iso2022_jp_3": "",
    "iso2022_kr": "csiso2022kr",
}
WIDE = {
    "utf_16": "csunicode iso10646ucs2 u16 ucs2 unicode unicodefeff",
    "utf_16_le": "unicodelittleunmarked",
    "utf_16_be": "unicodebigunmarked unicodefffe",
    "utf_32": "u32",
    "utf_32_le": "",
    "utf_32_be": "",
}
