//! Lays a chart out, and draws it.

use base64::Engine;
use marlin_compiler::diagnostic::Fault;
use marlin_compiler::fault;
use plotters::coord::Shift;
use plotters::prelude::*;

use super::axis::{Axis, Scale, bounds};
use super::heat::Heat;
use super::marks::Marks;
use super::{Chart, Content, SIZE};
use crate::base::Result;

const FONT: &str = "sans-serif";
/// Okabe and Ito's colours, which stay apart for colour-blind readers.
pub const COLOURS: [RGBColor; 7] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(0, 0, 0),
];
const MARGIN: f64 = 0.03;
const MOST_NAMES: usize = 20;
const LONGEST_NAME: usize = 28;
const COLOUR_STEPS: usize = 128;

type Area<B> = DrawingArea<B, Shift>;
type Frame<'a, B> = ChartContext<'a, B, Cartesian2d<Axis, Axis>>;

/// Pixels that go on top of a drawing.
struct Patch {
    corner: [usize; 2],
    size: [usize; 2],
    pixels: Vec<u8>,
}

fn failed(error: impl std::fmt::Display) -> Fault {
    fault!("{error}")
}

fn shortened(text: &str, most: usize) -> String {
    if text.chars().count() <= most { text.into() } else { text.chars().take(most - 1).chain(['…']).collect() }
}

fn framed<'a, B: DrawingBackend>(area: &'a Area<B>, chart: &Chart, [across, down]: [Axis; 2]) -> Result<Frame<'a, B>> {
    let (x_label, y_label) = (across.label_width(), down.label_width());
    let [x_room, y_room] = chart.labels.each_ref().map(|label| if label.is_empty() { 0 } else { 24 });
    let mut builder = ChartBuilder::on(area);
    builder
        .margin(12)
        .margin_right(x_label / 2)
        .x_label_area_size(28 + x_room)
        .y_label_area_size(y_label.max(x_label / 2) + y_room);
    let mut frame = builder.build_cartesian_2d(across, down).map_err(failed)?;
    let mut mesh = frame.configure_mesh();
    mesh.x_labels((area.dim_in_pixel().0 * 2 / 3 / x_label).clamp(2, 10) as usize)
        .max_light_lines(0)
        .bold_line_style(BLACK.mix(0.1));
    mesh.x_desc(shortened(&chart.labels[0], 70)).y_desc(shortened(&chart.labels[1], 45));
    mesh.label_style((FONT, 16)).axis_desc_style((FONT, 18)).draw().map_err(failed)?;
    Ok(frame)
}

fn draw<B: DrawingBackend>(whole: Area<B>, chart: &Chart) -> Result<Option<Patch>> {
    plotters::style::register_font(FONT, FontStyle::Normal, dejavu::sans::regular())
        .map_err(|_| fault!("the font is damaged"))?;
    whole.fill(&WHITE).map_err(failed)?;
    let (mut area, title) = (whole.margin(8, 0, 0, 0), shortened(&chart.title, 110));
    if !title.is_empty() {
        area = area.titled(&title, (FONT, (1700 / title.chars().count() as u32).min(24))).map_err(failed)?;
    }
    let patch = match &chart.content {
        Content::Series(series) => draw_series(&area, chart, series).map(|()| None)?,
        Content::Image(heat) => Some(draw_image(&area, chart, heat)?),
    };
    whole.present().map_err(failed).map(|()| patch)
}

fn draw_series<B: DrawingBackend>(area: &Area<B>, chart: &Chart, series: &[Marks]) -> Result<()> {
    let points = || series.iter().flat_map(Marks::points);
    let has_bars = matches!(series.first(), Some(Marks::Bars(_)));
    // Bars stand on 0, or on a log scale a little below a count of 1.
    let floor = has_bars.then_some(if chart.is_log { -0.3 } else { 0.0 });
    let scale = |is_whole: bool| if is_whole { Scale::Whole } else { Scale::Linear };
    let (left, right) = bounds(points().map(|point| point.0));
    let across = Axis::around(
        (left, right),
        MARGIN,
        scale(right - left < 1e9 && left.abs() < 1e9 && points().all(|point| point.0.fract() == 0.0)),
    );
    let heights = bounds(points().map(|point| point.1).chain(floor));
    let mut down = Axis::around(heights, MARGIN, if chart.is_log { Scale::Log } else { scale(has_bars) });
    down.span.start = floor.unwrap_or(down.span.start);

    let names: Vec<String> = chart.names.iter().take(MOST_NAMES).map(|name| shortened(name, LONGEST_NAME)).collect();
    let widths = names.iter().map(|name| area.estimate_text_size(name, &(FONT, 16).into()).map_or(0, |size| size.0));
    let (plot, legend) = area.split_horizontally(SIZE.0 - widths.max().map_or(0, |longest| longest * 5 / 4 + 36));
    let mut frame = framed(&plot, chart, [across, down])?;
    for (marks, colour) in series.iter().zip(COLOURS.iter().cycle()) {
        let count = marks.points().count();
        match marks {
            Marks::Line(stretches) => {
                let lone = stretches.iter().filter(|stretch| stretch.len() == 1);
                frame.draw_series(lone.map(|stretch| Circle::new(stretch[0], 3, colour.filled()))).map_err(failed)?;
                // Thick joints grow spikes at sharp turns, so a jagged line is drawn thin.
                let style = colour.stroke_width(if count > 300 { 1 } else { 2 });
                frame.draw_series(stretches.iter().map(|stretch| PathElement::new(&stretch[..], style)))
            }
            Marks::Dots(dots) => {
                let radius = if count > 5000 {
                    1
                } else if count > 500 {
                    2
                } else {
                    4
                };
                frame.draw_series(dots.iter().map(|&dot| Circle::new(dot, radius, colour.mix(0.7).filled())))
            }
            Marks::Bars(bars) => {
                let corners = bars
                    .iter()
                    .map(|&[left, right]| [left, (right.0, floor.unwrap_or(0.0))])
                    .filter(|bar| bar[0].1 > bar[1].1);
                let styles = [colour.mix(if series.len() > 1 { 0.4 } else { 0.7 }).filled(), colour.stroke_width(1)];
                frame.draw_series(corners.flat_map(|bar| styles.map(|style| Rectangle::new(bar, style))))
            }
        }
        .map_err(failed)?;
    }
    // Beside the data, where it hides none.
    for ((name, colour), top) in names.iter().zip(COLOURS.iter().cycle()).zip((16..).step_by(22)) {
        legend.draw(&Rectangle::new([(4, top + 1), (16, top + 13)], colour.filled())).map_err(failed)?;
        legend.draw(&Text::new(&name[..], (24, top), (FONT, 16))).map_err(failed)?;
    }
    Ok(())
}

fn draw_image<B: DrawingBackend>(area: &Area<B>, chart: &Chart, heat: &Heat) -> Result<Patch> {
    let [rows, cols] = heat.size.map(|side| side as f64);
    let (across, down) =
        (Axis { span: -0.5..cols - 0.5, scale: Scale::Whole }, Axis { span: rows - 0.5..-0.5, scale: Scale::Whole });
    let (key_width, labels_width) = (heat.range.label_width() + 36, down.label_width() + across.label_width() / 2 + 12);
    // Its cells are square, unless that would leave a sliver.
    let square = f64::from(area.dim_in_pixel().1 - 52) * (cols / rows).max(0.5);
    let width = (square.min(f64::from(SIZE.0)) as u32 + labels_width).min(SIZE.0 - key_width);
    let spare = (SIZE.0 - key_width - width) / 2;
    let (plot, key) = area.margin(0, 0, spare, spare).split_horizontally(width);
    let (xs, ys) = framed(&plot, chart, [across, down])?.plotting_area().get_pixel_range();

    let mut builder = ChartBuilder::on(&key);
    builder
        .margin_top(12)
        .margin_bottom(key.get_pixel_range().1.end - ys.end)
        .margin_left(8)
        .margin_right(key_width - 28);
    let mut frame = builder.build_cartesian_2d(0.0..1.0, heat.range.clone()).map_err(failed)?;
    let label = |at| EmptyElement::at((1.0, at)) + Text::new(heat.range.label(at), (6, -7), (FONT, 16));
    frame.draw_series(heat.range.key_points(10).into_iter().map(label)).map_err(failed)?;
    let at = |step: usize| {
        heat.range.span.start + (heat.range.span.end - heat.range.span.start) * step as f64 / COLOUR_STEPS as f64
    };
    let band = |step| Rectangle::new([(0.0, at(step)), (1.0, at(COLOUR_STEPS))], heat.colour(at(step)).filled());
    frame.draw_series((0..COLOUR_STEPS).map(band)).map_err(failed)?;

    let size = [xs.len(), ys.len()];
    Ok(Patch { corner: [xs.start as usize, ys.start as usize], size, pixels: heat.pixels(size) })
}

fn encoded(pixels: &[u8], [width, height]: [usize; 2]) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut encoder = png::Encoder::new(&mut bytes, width as u32, height as u32);
    encoder.set_color(png::ColorType::Rgb);
    encoder.write_header().and_then(|mut writer| writer.write_image_data(pixels)).map_err(failed)?;
    Ok(bytes)
}

pub fn svg(chart: &Chart) -> Result<Vec<u8>> {
    let mut text = String::new();
    if let Some(Patch { corner: [x, y], size: size @ [width, height], pixels }) =
        draw(SVGBackend::with_string(&mut text, SIZE).into_drawing_area(), chart)?
    {
        let data = base64::engine::general_purpose::STANDARD.encode(encoded(&pixels, size)?);
        let image = format!(
            r#"<image x="{x}" y="{y}" width="{width}" height="{height}" href="data:image/png;base64,{data}"/>"#
        );
        text.insert_str(text.rfind("</svg>").unwrap_or(text.len()), &(image + "\n"));
    }
    Ok(text.into_bytes())
}

pub fn png(chart: &Chart) -> Result<Vec<u8>> {
    let [width, height] = [SIZE.0, SIZE.1].map(|side| side as usize);
    let mut all = vec![0; 3 * width * height];
    if let Some(Patch { corner: [x, y], size, pixels }) =
        draw(BitMapBackend::with_buffer(&mut all, SIZE).into_drawing_area(), chart)?
    {
        for (row, own) in all.chunks_mut(3 * width).skip(y).zip(pixels.chunks(3 * size[0])) {
            row[3 * x..][..own.len()].copy_from_slice(own);
        }
    }
    encoded(&all, [width, height])
}
