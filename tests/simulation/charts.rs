//! The chart for a terminal, and the picture.

use crate::support::*;

fn stalled() -> Report {
    let server = Server::new(ms(10)).workers(1).stall(secs(10)..secs(20));
    Simulation::new(Load::even(30), secs(60)).run(async |_| {
        let attempt = defer(|| server.call()).timeout_each(secs(1));
        attempt.retry_when(|_| true, immediate().retries(1)).await
    })
}

#[test]
fn the_chart_shows_the_run_over_time() {
    let chart = stalled().to_string();
    assert!(chart == include_str!("chart.txt").trim_end(), "chart.txt should be:\n{chart}");
}

#[test]
fn a_picture_draws_its_reports_on_the_same_scales() {
    let (busy, calm) = (stalled(), plain(Load::even(10), secs(60), &Server::new(ms(10))));
    let load_lines = |svg: String| {
        let lines = svg.lines().filter(|line| line.contains(r#""line requests""#));
        // Where each curve starts. The floor of these plots is at 296, and they are 72 high.
        Vec::from_iter(lines.map(|line| line.split([' ', 'L']).nth(4).unwrap().to_owned()))
    };
    assert_eq!(load_lines(calm.to_svg()), ["224.0"]);
    assert_eq!(load_lines(Report::side_by_side([("a", &busy), ("b", &calm)])), ["260.0", "284.0"]);
}

#[test]
fn names_stay_text() {
    let name = "<script>&\"\n\u{1b}[2J";
    let report = Simulation::new(Load::even(1), secs(9)).mark(name, secs(1)..secs(2));
    let report = report.run(async |_| Ok::<_, ()>(()));
    let svg = Report::side_by_side([(name, &report)]);
    assert_eq!(svg.matches(r"&lt;script&gt;&amp;&quot;\n\u{1b}[2J").count(), 3);
    assert!(!svg.contains("<script") && !report.to_string().contains('\u{1b}'));
}

#[test]
fn the_smallest_and_the_emptiest_runs_can_be_drawn() {
    let server = Server::new(ms(0)).outage(..).stall(ms(0)..Duration::from_nanos(1));
    for (load, length) in [(Load::batch(1), ms(1)), (Load::open(1e-30), secs(8_640_000))] {
        let report = plain(load, length, &server);
        let drawn = format!("{report}{}{}", report.to_svg(), Report::side_by_side([]));
        assert!(!drawn.contains("NaN") && !drawn.contains("inf"), "{drawn}");
    }
}

#[test]
fn figures_stay_short_and_true_at_any_size() {
    let slow = plain(Load::even(0.002), secs(3_000_000), &Server::new(secs(360_000))).to_string();
    assert!(slow.contains("up to 2.0e-3\n") && slow.contains("up to 100h\n"), "{slow}");
    let burst = plain(Load::batch(1000), ms(60), &Server::new(ms(1))).to_svg();
    assert!(burst.contains(">1M<"), "{burst}");
    let empty = plain(Load::open(1e-30), secs(9), &Server::new(ms(1))).to_string();
    assert!(!empty.contains("succeeded"), "{empty}");
}

#[test]
fn a_picture_lays_out_its_reports_and_their_faults() {
    let run = |server: Server| {
        let simulation = Simulation::new(Load::even(5), secs(20)).mark("deploy", secs(3)..secs(4));
        simulation.mark("last", secs(19)..secs(20)).run(async |_| server.call().await)
    };
    let down = run(Server::new(ms(10)).outage(secs(2)..secs(6)));
    let svg = Report::side_by_side([("down", &down), ("up", &run(Server::new(ms(30))))]);
    assert!(svg == include_str!("picture.svg"), "picture.svg should be:\n{svg}");
}

#[test]
fn a_servers_error_says_what_happened() {
    let errors = [ServerError::Down, ServerError::RateLimited(secs(2))];
    let texts = ["the server is down", "the server demands a wait of 2s"];
    assert_eq!(errors.map(|error| error.to_string()), texts);
}

#[test]
fn a_run_with_no_server_has_no_rows_for_requests() {
    let chart = Simulation::new(Load::even(5), secs(9)).run(async |_| Ok::<_, ()>(())).to_string();
    assert!(chart.contains("calls/s") && !chart.contains("requests/s"), "{chart}");
}

#[test]
fn a_fault_that_is_short_or_late_still_shows_in_the_chart() {
    for (period, column) in [(ms(0)..ms(1), 0), (ms(59_999)..secs(60), 59)] {
        let simulation = Simulation::new(Load::even(1), secs(60)).mark("blip", period);
        let chart = simulation.run(async |_| Ok::<_, ()>(())).to_string();
        let row = format!("\n{:15}{}━\n", "blip", " ".repeat(column));
        assert!(chart.contains(&row), "{chart}");
    }
}
