//! Charts as PNG or SVG. The font is built in, so nothing is needed from the system.

mod axis;
mod draw;
mod heat;
mod marks;

use std::path::Path;

use marlin_compiler::fault;
use marlin_compiler::units::counted;

use super::arguments::one_or_more;
use super::input::io_fault;
use super::output;
use crate::base::{Context, Result, Shown};
use crate::value::Value;
use heat::Heat;
use marks::Marks;

/// In pixels.
const SIZE: (u32, u32) = (900, 540);

enum Content {
    /// For each series.
    Series(Vec<Marks>),
    Image(Heat),
}

struct Chart {
    content: Content,
    title: String,
    /// For the legend, which is left out if there are none.
    names: Vec<String>,
    labels: [String; 2],
    /// The content then holds logarithms.
    is_log: bool,
}

/// The operands are those of the primitive. Where there is a screen to show it on, a chart needs no file.
pub fn plot(context: &Context, args: &[Value], has_screen: bool) -> Result<Shown> {
    let path = Path::new(args[0].text());
    let (is_saved, ending) =
        (!has_screen || !args[0].text().is_empty(), path.extension().map(|own| own.to_ascii_lowercase()));
    let shown = || {
        let is_svg = ending.as_ref().is_some_and(|ending| ending == "svg");
        if is_saved && !is_svg && ending.is_none_or(|ending| ending != "png") {
            return Err(fault!("the name must end in `.png` or `.svg`"));
        }
        let bytes = if is_svg { draw::svg(&Chart::of(args)?)? } else { draw::png(&Chart::of(args)?)? };
        if is_saved {
            output::replace(context, path, |out| out.write_all(&bytes).map_err(io_fault))?;
        }
        Ok(Shown::Chart { is_svg, bytes })
    };
    shown().map_err(|fault| fault.within(format!("cannot `plot` {}", path.display()).trim_end()))
}

/// XML cannot hold control characters, and a font has no shapes for them.
fn on_one_line(text: &str) -> String {
    text.replace(|c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'), " ")
}

impl Chart {
    fn of(args: &[Value]) -> Result<Chart> {
        let (y, x, names, is_log) = (&args[1], args[2].given(), args[5].given(), args[8].holds());
        let content = match args[4].text() {
            "line" => Content::Series(marks::lines(y, x, is_log)?),
            "scatter" => Content::Series(marks::dots(y, x, is_log)?),
            "histogram" => Content::Series(marks::bars(y, x, is_log)?),
            "image" if x.is_some() || names.is_some() => return Err(fault!("an image takes neither `x` nor `names`")),
            "image" => Content::Image(Heat::of(y, is_log)?),
            other => {
                return Err(fault!("there is no kind `{other}`")
                    .help(r#"the kinds are "line", "scatter", "histogram" and "image""#));
            }
        };
        let count = if let Content::Series(series) = &content { series.len() } else { 0 };
        let names = match names.map(one_or_more) {
            Some(names) if names.iter().any(|name| !matches!(name, Value::String(_))) => {
                return Err(fault!("`names` takes a String, or a tuple or List of those"));
            }
            Some(names) if names.len() != count => {
                return Err(fault!(
                    "there must be a name for each of {}, but `names` has {}",
                    counted(count, "column"),
                    names.len()
                ));
            }
            Some(names) => names.iter().map(|name| on_one_line(name.text())).collect(),
            None if (2..=draw::COLOURS.len()).contains(&count) => {
                (0..count).map(|col| format!("column {col}")).collect()
            }
            None => Vec::new(),
        };
        let [title, across, down] = [3, 6, 7].map(|position| on_one_line(args[position].text()));
        Ok(Chart { content, title, names, labels: [across, down], is_log })
    }
}
