//! Draws ratios as bars that start at 1x, on a logarithmic axis, with a panel for each job.

use crate::escape::xml;
use crate::timing::geometric_mean;

const PANEL_WIDTH: usize = 430;
/// The names take what is left of the axis, and the figures what is right of it.
const AXIS: [f64; 2] = [190.0, 380.0];
const LONGEST_NAME: usize = 27;
const ROW: usize = 14;
const HEADING: usize = 62;
/// It brings its own background, so it is legible on a page of any colour.
const STYLE: &str = "svg{font:11px sans-serif}\
    text{fill:#24292f}rect{fill:#fff}path{fill:none}.title{font-size:12px;font-weight:bold}\
    .grid{stroke:#d8dee4}.mark{stroke:#24292f}.win,.loss{stroke-width:9}\
    .win{stroke:#5a9bdc}.loss{stroke:#e8803a}\
    @media(prefers-color-scheme:dark){text{fill:#d1d7e0}rect{fill:#161b22}\
    .grid{stroke:#373e47}.mark{stroke:#d1d7e0}.win{stroke:#3d76b8}}";

/// One job's cases.
pub struct Panel {
    /// The job.
    pub title: String,
    /// At least one.
    pub bars: Vec<Bar>,
}

/// One case.
pub struct Bar {
    /// The case.
    pub name: String,
    /// Where the bar ends.
    pub ratio: f64,
    /// Where a tick goes, if there were several runs.
    pub least: Option<f64>,
}

/// The base-2 logarithms of the ratios at the ends of the axis.
struct Axis([f64; 2]);

impl Axis {
    fn covering(ratios: impl Iterator<Item = f64>) -> Self {
        let widen = |[low, high]: [f64; 2], log: f64| [low.min(log), high.max(log)];
        let [low, high] = ratios.map(f64::log2).fold([0.0, 1.0], widen);
        Self([low - 0.25, high + 0.1])
    }

    fn x(&self, ratio: f64) -> f64 {
        let [low, high] = self.0;
        (AXIS[0] + (ratio.log2() - low) / (high - low) * (AXIS[1] - AXIS[0])).round()
    }

    fn ticks(&self) -> impl Iterator<Item = f64> {
        (self.0[0].ceil() as i32..=self.0[1].floor() as i32).map(|power| 2_f64.powi(power))
    }
}

/// The SVG of these panels in two columns, with the name of the machine.
pub fn draw(machine: &str, panels: &[Panel]) -> String {
    let bars = || panels.iter().flat_map(|panel| &panel.bars);
    let axis = Axis::covering(bars().flat_map(|bar| bar.least.into_iter().chain([bar.ratio])));
    let (mut body, mut heights) = (String::new(), [HEADING; 2]);
    for panel in panels {
        let column = usize::from(heights[1] < heights[0]);
        let (x, y) = (column * PANEL_WIDTH, heights[column]);
        body += &format!("<g transform=\"translate({x} {y})\">\n{}</g>\n", panel.draw(&axis));
        heights[column] += (panel.bars.len() + 4) * ROW;
    }
    let (width, height) = (2 * PANEL_WIDTH, heights[0].max(heights[1]) - ROW);
    let ticks = match bars().any(|bar| bar.least.is_some()) {
        true => " A bar is the middle run, and its tick the least.",
        false => "",
    };
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" \
         viewBox=\"0 0 {width} {height}\">\n<style>{STYLE}</style>\n\
         <rect width=\"{width}\" height=\"{height}\" rx=\"6\"/>\n\
         <text class=\"title\" x=\"12\" y=\"20\">Speed-up over the fastest peer</text>\n\
         <text x=\"12\" y=\"36\">{}.{ticks}</text>\n{body}</svg>\n",
        xml(machine)
    )
}

impl Panel {
    fn draw(&self, axis: &Axis) -> String {
        let mut bars: Vec<_> = self.bars.iter().collect();
        bars.sort_by(|left, right| right.ratio.total_cmp(&left.ratio));
        let (one, bottom) = (axis.x(1.0), bars.len() * ROW + 9);
        let [mut grid, mut wins, mut losses, mut ticks, mut text] = [""; 5].map(String::from);
        let mut marks = format!("M{one} 6V{bottom}");
        for ratio in axis.ticks() {
            let (x, y) = (axis.x(ratio), bottom + 11);
            grid += &format!("M{x} 6V{bottom}");
            ticks += &format!("<text x=\"{x}\" y=\"{y}\">{ratio}x</text>");
        }
        for (row, bar) in bars.iter().enumerate() {
            let y = (row + 1) * ROW;
            let path = if bar.ratio < 1.0 { &mut losses } else { &mut wins };
            *path += &format!("M{one} {y}H{}", axis.x(bar.ratio));
            marks.extend(bar.least.map(|least| format!("M{} {}v10", axis.x(least), y - 5)));
            let (name, ratio, y) = (xml(&shortened(&bar.name)), bar.ratio, y + 4);
            let (left, right) = (AXIS[0] - 4.0, AXIS[1] + 40.0);
            text += &format!("<text x=\"{left}\" y=\"{y}\">{name}</text>");
            text += &format!("<text x=\"{right}\" y=\"{y}\">{ratio:.2}x</text>\n");
        }
        format!(
            "<text class=\"title\" x=\"12\">{} <tspan font-weight=\"normal\">\
             (geometric mean {:.2}x)</tspan></text>\n\
             <path class=\"grid\" d=\"{grid}\"/>\n<path class=\"win\" d=\"{wins}\"/>\n\
             <path class=\"loss\" d=\"{losses}\"/>\n<path class=\"mark\" d=\"{marks}\"/>\n\
             <g text-anchor=\"middle\">{ticks}</g>\n<g text-anchor=\"end\">\n{text}</g>\n",
            xml(&self.title),
            geometric_mean(bars.iter().map(|bar| bar.ratio)),
        )
    }
}

fn shortened(name: &str) -> String {
    match name.chars().count() > LONGEST_NAME {
        true => name.chars().take(LONGEST_NAME - 1).chain(['…']).collect(),
        false => name.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bar(name: &str, ratio: f64) -> Bar {
        Bar { name: name.into(), ratio, least: Some(ratio) }
    }

    #[test]
    fn equal_factors_are_equally_long_and_names_stay_text() {
        let bars = vec![bar("</text><b>&\u{1}", 0.5), bar("twice", 2.0)];
        let svg = draw("<cpu>", &[Panel { title: "a<b".into(), bars }]);
        for part in [
            r#"<path class="win" d="M291 14H372"/>"#,
            r#"<path class="loss" d="M291 28H210"/>"#,
            ">&lt;/text&gt;&lt;b&gt;&amp; <",
            "&lt;cpu&gt;",
            "a&lt;b",
        ] {
            assert!(svg.contains(part), "{part} is not in {svg}");
        }
    }

    #[test]
    fn a_whole_benchmark_stays_small() {
        let bars = || (0..10).map(|_| bar("a-matrix-name", 2.5)).collect();
        let panel = |_| Panel { title: "f32 SpMM, width 256, files".into(), bars: bars() };
        let svg = draw("", &(0..16).map(panel).collect::<Vec<_>>());
        assert!(svg.len() < 30_000, "{}", svg.len());
    }
}
