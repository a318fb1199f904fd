from scripts.reference import PAGES, text_of
from scripts.reference.markdown import ROOT

for page in PAGES:
    (ROOT / "docs" / "reference" / page).write_text(text_of(page))
