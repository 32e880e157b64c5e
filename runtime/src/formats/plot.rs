//! Line charts as PNG or SVG. The font is built in, so nothing is needed from the system.

use std::ops::Range;
use std::path::Path;

use marlin_compiler::diagnostic::Fault;
use marlin_compiler::fault;
use plotters::coord::Shift;
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;

use super::input::io_fault;
use super::output;
use crate::base::{Context, Result};
use crate::value::Value;

const SIZE: (u32, u32) = (900, 540);
const FONT: &str = "sans-serif";
/// Okabe and Ito's colours, which stay apart for colour-blind readers.
const COLOURS: [RGBColor; 7] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(0, 0, 0),
];
const MOST_LINES: usize = 1000;
/// A longer stretch keeps only the extremes of this many parts, which looks the same.
const PARTS: usize = 2000;
/// Plotters' arithmetic on a range must not overflow.
const LARGEST: f64 = 1e300;

type Point = (f64, f64);
/// The stretches between a line's gaps.
type Line = Vec<Vec<Point>>;

/// `(path, Y, x, title)`
pub fn plot(context: &Context, args: &[Value]) -> Result<()> {
    let (path, title) = (Path::new(args[0].text()), args[3].text());
    let written = lines(&args[1], args[2].given()).and_then(|lines| {
        plotters::style::register_font(FONT, FontStyle::Normal, dejavu::sans::regular())
            .map_err(|_| fault!("the font is damaged"))?;
        let bytes = match path.extension().map(|ending| ending.to_ascii_lowercase()) {
            Some(ending) if ending == "svg" => svg(&lines, title)?,
            Some(ending) if ending == "png" => png(&lines, title)?,
            _ => return Err(fault!("the name must end in `.png` or `.svg`")),
        };
        output::replace(context, path, |out| out.write_all(&bytes).map_err(io_fault))
    });
    written.map_err(|fault| fault.within(format!("cannot `plot` {}", path.display())))
}

fn columns(value: &Value) -> Result<Vec<Vec<f64>>> {
    match value {
        Value::List(items) if items.iter().all(|item| matches!(item, Value::Float(_) | Value::Int(_))) => {
            Ok(vec![items.iter().map(Value::float).collect()])
        }
        Value::Matrix(matrix) => {
            let matrix = if matrix.rows() == 1 { matrix.clone().transposed() } else { matrix.clone() };
            if matrix.cols() > MOST_LINES {
                return Err(fault!("{} columns are too many lines; the limit is {MOST_LINES}", matrix.cols())
                    .help("`Y.t` draws the rows"));
            }
            crate::memory::ensure_room(24.0 * matrix.rows() as f64 * matrix.cols() as f64, || "the lines".into())?;
            Ok((0..matrix.cols()).map(|col| (0..matrix.rows()).map(|row| matrix.get(row, col)).collect()).collect())
        }
        _ => Err(fault!("`Y` must be a matrix, or a List of numbers")),
    }
}

fn lines(y: &Value, x: Option<&Value>) -> Result<Vec<Line>> {
    let ys = columns(y)?;
    let length = ys.first().map_or(0, Vec::len);
    let xs = x.map_or_else(|| Ok(vec![(0..length).map(|position| position as f64).collect()]), columns)?;
    let [xs] = &xs[..] else { return Err(fault!("`x` must be a single row or column")) };
    if xs.len() != length {
        return Err(fault!("`x` has {} elements, but each line has {length}", xs.len()));
    }
    if ys.iter().flatten().chain(xs).any(|value| value.is_finite() && value.abs() > LARGEST) {
        return Err(fault!("a number beyond {LARGEST:e} cannot be drawn").help("plot its `log`"));
    }
    let line = |ys: Vec<f64>| {
        let points: Vec<Point> = xs.iter().copied().zip(ys).collect();
        let is_gap = |&(x, y): &Point| !(x.is_finite() && y.is_finite());
        points
            .split(is_gap)
            .filter(|stretch| !stretch.is_empty())
            .map(|stretch| thinned(stretch, length / PARTS))
            .collect()
    };
    Ok(ys.into_iter().map(line).collect())
}

fn thinned(stretch: &[Point], part_length: usize) -> Vec<Point> {
    if part_length < 4 || !stretch.is_sorted_by(|a, b| a.0 <= b.0) {
        return stretch.into();
    }
    let extremes = |part: &[Point]| {
        let by_height = |&a: &usize, &b: &usize| part[a].1.total_cmp(&part[b].1);
        let mut kept =
            [Some(0), (0..part.len()).min_by(by_height), (0..part.len()).max_by(by_height), Some(part.len() - 1)];
        kept.sort_unstable();
        kept.map(|position| part[position.unwrap_or(0)])
    };
    stretch.chunks(part_length).flat_map(extremes).collect()
}

/// With a margin, and never so narrow that its labels could not be told apart.
fn extent(values: impl Iterator<Item = f64>) -> Range<f64> {
    let (low, high) =
        values.map(|value| (value, value)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or((0.0, 1.0));
    let size = low.abs().max(high.abs());
    let margin = match high - low {
        _ if size < 1.0 / LARGEST => 1.0,
        width if width <= 1e-13 * size => 0.05 * size,
        width => 0.03 * width,
    };
    low - margin..high + margin
}

fn tick(&value: &f64) -> String {
    let rounded: f64 = format!("{value:.14e}").parse().unwrap_or(value);
    if rounded == 0.0 || (1e-4..1e12).contains(&rounded.abs()) {
        format!("{}", rounded + 0.0)
    } else {
        format!("{rounded:e}")
    }
}

/// In pixels, with some room around it.
fn label_width(range: &Range<f64>) -> u32 {
    let ticks = RangedCoordf64::from(range.clone()).key_points(10);
    24 + 9 * ticks.iter().map(|value| tick(value).len() as u32).max().unwrap_or(0)
}

fn failed(error: impl std::fmt::Display) -> Fault {
    fault!("{error}")
}

fn draw<B: DrawingBackend>(area: DrawingArea<B, Shift>, lines: &[Line], title: &str) -> Result<()> {
    let points = || lines.iter().flatten().flatten();
    area.fill(&WHITE).map_err(failed)?;
    let mut frame = ChartBuilder::on(&area);
    if !title.is_empty() {
        frame.caption(title, (FONT, 24));
    }
    let [across, down] = [extent(points().map(|point| point.0)), extent(points().map(|point| point.1))];
    let (x_label, y_label) = (label_width(&across), label_width(&down));
    frame.margin(18).margin_right(x_label / 2).x_label_area_size(28).y_label_area_size(y_label.max(x_label / 2));
    let mut chart = frame.build_cartesian_2d(across, down).map_err(failed)?;
    let mut mesh = chart.configure_mesh();
    mesh.x_labels((SIZE.0 * 2 / 3 / x_label).min(10) as usize)
        .max_light_lines(0)
        .bold_line_style(BLACK.mix(0.1))
        .label_style((FONT, 16));
    mesh.x_label_formatter(&tick).y_label_formatter(&tick).draw().map_err(failed)?;
    let has_legend = (2..=COLOURS.len()).contains(&lines.len());
    for (number, line) in lines.iter().enumerate() {
        let style = COLOURS[number % COLOURS.len()].stroke_width(2);
        let lone = line.iter().filter(|stretch| stretch.len() == 1);
        chart.draw_series(lone.map(|stretch| Circle::new(stretch[0], 3, style.filled()))).map_err(failed)?;
        // Thick joints grow spikes at sharp turns, so a jagged line is drawn thin.
        let width = if line.iter().map(Vec::len).sum::<usize>() > 300 { 1 } else { 2 };
        let series = chart
            .draw_series(line.iter().map(|stretch| PathElement::new(&stretch[..], style.stroke_width(width))))
            .map_err(failed)?;
        series.label(format!("column {number}")).legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
    }
    if has_legend {
        let mut legend = chart.configure_series_labels();
        legend
            .position(SeriesLabelPosition::UpperRight)
            .label_font((FONT, 16))
            .background_style(WHITE.mix(0.8))
            .draw()
            .map_err(failed)?;
    }
    area.present().map_err(failed)
}

fn svg(lines: &[Line], title: &str) -> Result<Vec<u8>> {
    let mut text = String::new();
    draw(SVGBackend::with_string(&mut text, SIZE).into_drawing_area(), lines, title)?;
    Ok(text.into_bytes())
}

fn png(lines: &[Line], title: &str) -> Result<Vec<u8>> {
    let (mut pixels, mut bytes) = (vec![0; 3 * (SIZE.0 * SIZE.1) as usize], Vec::new());
    draw(BitMapBackend::with_buffer(&mut pixels, SIZE).into_drawing_area(), lines, title)?;
    let mut encoder = png::Encoder::new(&mut bytes, SIZE.0, SIZE.1);
    encoder.set_color(png::ColorType::Rgb);
    encoder.write_header().and_then(|mut writer| writer.write_image_data(&pixels)).map_err(failed)?;
    Ok(bytes)
}
