//! The few SVG elements that a picture is made of. Their looks are in its `style.css`.

use std::fmt::{self, Write};

/// Generous, because the font is the viewer's and text cannot be measured.
fn letter_width(letter: char) -> f64 {
    match letter {
        // East Asian scripts and emoji are square.
        'M' | 'W' | 'm' | 'w' | '@' | '%' | '…' | '\u{2e80}'.. => 13.0,
        _ if letter.is_uppercase() => 9.5,
        _ => 6.8,
    }
}

pub(crate) fn width(text: &str) -> f64 {
    text.chars().map(letter_width).sum()
}

/// As much of `text` as has room, and `…` if that is not all.
pub(crate) fn fitted(text: &str, room: f64) -> String {
    if width(text) <= room {
        return text.to_owned();
    }
    let mut left = room - letter_width('…');
    let fits = |&letter: &char| {
        left -= letter_width(letter);
        left >= 0.0
    };
    text.chars().take_while(fits).chain(['…']).collect()
}

/// Shapes and text are placed by the height of their middle.
pub(crate) struct Shapes<'a, 'f> {
    pub(crate) f: &'a mut fmt::Formatter<'f>,
    /// The classes drawn so far, for the legend.
    pub(crate) used: Vec<&'static str>,
}

impl Shapes<'_, '_> {
    pub(crate) fn rect(
        &mut self,
        class: &'static str,
        (from, to): (f64, f64),
        middle: f64,
        height: f64,
        radius: f64,
    ) -> fmt::Result {
        self.used.push(class);
        let (y, width) = (middle - height / 2.0, to - from);
        writeln!(
            self.f,
            r#"<rect class="{class}" x="{from:.1}" y="{y}" width="{width:.1}" height="{height}" rx="{radius}"/>"#
        )
    }

    /// Down, then across.
    pub(crate) fn line(
        &mut self,
        class: &'static str,
        (x1, y1): (f64, f64),
        (x2, y2): (f64, f64),
    ) -> fmt::Result {
        self.used.push(class);
        writeln!(self.f, r#"<path class="{class}" d="M{x1:.1} {y1}V{y2}H{x2:.1}"/>"#)
    }

    pub(crate) fn dot(&mut self, x: f64, y: f64) -> fmt::Result {
        self.used.push("item");
        writeln!(self.f, r#"<circle class="item" cx="{x:.1}" cy="{y}" r="3"/>"#)
    }

    pub(crate) fn text(&mut self, class: &str, x: f64, y: f64, text: &str) -> fmt::Result {
        let (baseline, text) = (y + 4.0, Escaped(text));
        writeln!(self.f, r#"<text class="{class}" x="{x:.1}" y="{baseline}">{text}</text>"#)
    }
}

/// Text that stays text in XML. Control characters are gone by now.
pub(crate) struct Escaped<'a>(pub(crate) &'a str);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|character| match character {
            '&' => f.write_str("&amp;"),
            '<' => f.write_str("&lt;"),
            '>' => f.write_str("&gt;"),
            '"' => f.write_str("&quot;"),
            other => f.write_char(other),
        })
    }
}
