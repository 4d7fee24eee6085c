"""The words that name a resume's parts, as headings, columns and JSON keys once folded."""

from __future__ import annotations

import re

_QUALIFIER = (
    r"(?:(?:my|key|core|main|technical|professional|relevant|selected|additional|other|career|work"
    r"|academic|soft|hard|computer|it|language|executive|related|recent|previous|current|research"
    r"|teaching|clinical|industry|personal|highest|total|areas of|summary of|years of|years) )*"
)
_SECTIONS = {
    "personal": r"(personal|contact|candidate|basic)( (info|information|details|data|me))?|basics"
    r"|contacts?|kontakt\w*|personliche daten|coordonnees|(datos|dados|dati|date) pe\w+|contacto",
    "references": r"references?|referees?|referenzen|referencias|referinte|recommendations",
    "title": r"(job |desired )?(title|position|role)|label|headline|occupation|profession",
    "summary": r"summary|profile?|objectives?|about( me)?|overview|statement|bio|perfil( \w+)?"
    r"|(rezumat|resumen|profil|obiectiv)( profesional)?",
    "education": r"educa(tion|tie|tia|cion|cao)(al)?( background| history| level)?|degrees?|studies"
    r"|academic \w+|university|school|college|major|(aus)?bildung|studium|studii|istruzione"
    r"|forma(tion|cion|zione|cao)( \w+)?|opleiding(en)?",
    "experience": r"experiences?|employment( history)?|work|history|background|positions|employers?"
    r"|compan(y|ies)|internships?|(berufs)?erfahrung|werdegang|(werk)?ervaring"
    r"|e[xs]perien(ce|cia|ta|za)s? (prof\w+|labor\w+|lavor\w+|de \w+)|e[xs]perien(cia|ta|za)",
    "skills": r"skills?( set| summary)?|skillset|competenc(e|es|ies|ias)|expertise|technologies"
    r"|tools|strengths|qualifications|abilities|proficiencies|languages|kenntnisse|fahigkeiten"
    r"|(habilidades|abilitati|competen[tz]e|aptitudini)( \w+)?|idiomas|langues|sprachen|limbi",
    "other": r"certifi\w+|licen[cs]\w+|projects?|publications?|awards?|honou?rs|achievements"
    r"|accomplishments|volunteer\w*( \w+)?|interests|hobbies|activities|courses|training|patents"
    r"|(invited )?talks|affiliations|memberships|additional information|proiecte|projekte",
}
_SECTION_PATTERNS = {
    section: re.compile(rf"{_QUALIFIER}(?:{words})(?: (?:and|or|et|y|si|und) \w+(?: \w+)?)?")
    for section, words in _SECTIONS.items()
}

NAME_KEY = re.compile(
    r"((full|first|last|given|family|middle|sur|fore|nick|preferred|legal|candidates?|applicants?"
    r"|contact|person|display) ?)*names?|candidate|applicant|person|first|last|[fl]name"
    r"|(vor|nach)name|(pre)?nom|nombre|apellidos?|(pre)?nume|(cog)?nome|naam"
)
CONTACT_KEY = re.compile(
    r"(\w+ )?(e ?mail|mail|(tele)?phone|tel|telefo\w+|mobile?|cell|fax|address|adress?[ea]|street"
    r"|zip|post(al)? ?code|linked ?in|git ?hub|twitter|skype|website|homepage|url|profiles|photo"
    r"|image|username|birth ?(date|day)|(date|place) of birth|born|dob|age|gender|sex|nationality"
    r"|marital status|pronouns|file ?name)( (address|number|no|code|url|profile|\d))?"
)
OCCUPATION = re.compile(
    r"\b(?:engineer|developer|programmer|manager|analyst|scientist|researcher|designer|architect"
    r"|consultant|director|officer|assistant|associate|specialist|coordinator|admin(?:istrator)?"
    r"|technician|accountant|auditor|nurse|teacher|professor|lecturer|intern|lead|president|founder"
    r"|supervisor|representative|executive|operator|driver|clerk|attorney|lawyer|physician|chef"
    r"|\w+ologist|therapist|pharmacist|electrician|mechanic|plumber|welder|cashier|receptionist"
    r"|editor|writer|recruiter|advis[eo]r|agent|worker|graduate|student|owner|tester|planner"
    r"|bookkeeper|instructor|inspector|trainee|apprentice|c[etfo]o)s?\b",
    re.IGNORECASE,
)
DEGREE = re.compile(
    r"\b(?:(?i:bachelor|master|doctor|associate|diploma|degree|certificate|licen[cs]e)"
    r"|(?:Ph\.?D|[BM]\.?(?:Sc?|A|Eng|BA|Tech|SN|FA)|GED|LL[BM])\b)"
)
SCHOOL = re.compile(r"universi|college|school|institut|academy|polytech|schule|[ée]cole", re.I)


def section_named(folded: str) -> str | None:
    return next(
        (name for name, words in _SECTION_PATTERNS.items() if words.fullmatch(folded)), None
    )
