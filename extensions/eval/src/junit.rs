//! A report as JUnit XML, with one test for each case.

use std::io;
use std::path::Path;

use amphi_core::Result;
use amphi_core::text::printable;
use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};

use crate::files;
use crate::report::{CaseResult, Report};
use crate::text::brief;

impl Report {
    /// Writes JUnit XML. A case fails if any repeat does, and is an error if any had one or did not run.
    pub fn write_junit(&self, path: impl AsRef<Path>) -> Result<()> {
        let count = |tag| self.cases.iter().filter(|case| self.tag(case) == Some(tag)).count();
        let totals = [
            ("name", label(&self.name)),
            ("tests", self.cases.len().to_string()),
            ("failures", count("failure").to_string()),
            ("errors", count("error").to_string()),
            ("time", seconds(&self.cases)),
        ];
        let totals = || totals.iter().map(|(name, value)| (*name, &**value));
        let mut xml = Writer::new_with_indent(Vec::new(), ' ', 2);
        xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
        xml.create_element("testsuites").with_attributes(totals()).write_inner_content(|xml| {
            let suite = xml.create_element("testsuite").with_attributes(totals());
            suite
                .write_inner_content(|xml| self.cases.iter().try_for_each(|c| self.test(xml, c)))?;
            Ok(())
        })?;
        files::replace(path.as_ref(), &xml.into_inner())
    }

    /// The element that says how a case went wrong.
    fn tag(&self, case: &CaseResult) -> Option<&'static str> {
        let is_error = !self.has_all_repeats(case) || case.trials.iter().any(|t| t.error.is_some());
        (!self.always_passed(case)).then_some(if is_error { "error" } else { "failure" })
    }

    fn test(&self, xml: &mut Writer<Vec<u8>>, case: &CaseResult) -> io::Result<()> {
        let test = xml.create_element("testcase").with_attributes([
            ("name", &*label(&case.case.id)),
            ("classname", &*label(&self.name)),
            ("time", &*seconds(std::slice::from_ref(case))),
        ]);
        let Some(tag) = self.tag(case) else { return test.write_empty().map(drop) };
        let (passes, ran) = (case.passes(), case.trials.len());
        let message = format!("{passes} of {} repeats passed, and {ran} ran", self.repeats);
        let faults = case.trials.iter().flat_map(|trial| {
            trial.faults().map(|fault| format!("repeat {}: {fault}\n", trial.repeat + 1))
        });
        // XML has no way to write these characters, not even escaped.
        let text = printable(&faults.collect::<String>()).replace(['\u{fffe}', '\u{ffff}'], "");
        test.write_inner_content(|xml| {
            let fault = xml.create_element(tag).with_attribute(("message", &*message));
            fault.write_text_content(BytesText::new(&text)).map(drop)
        })?;
        Ok(())
    }
}

fn label(text: &str) -> String {
    brief(text, usize::MAX)
}

fn seconds(cases: &[CaseResult]) -> String {
    let trials = cases.iter().flat_map(|case| &case.trials);
    format!("{:.3}", trials.fold(0.0, |sum, trial| sum + trial.duration_ms as f64) / 1000.0)
}
