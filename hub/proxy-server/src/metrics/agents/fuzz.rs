//! Mutated metrics from an agent.

use super::confine;

#[test]
fn no_text_lets_an_agent_speak_for_another() {
    let seeds = [
        "# HELP spokewire_agent_tunnels Open.\n# TYPE spokewire_agent_tunnels gauge\nspokewire_agent_tunnels{a=\"b\"} 1\n",
        "spokewire_up{component=\"manager\",spoke=\"other\",a=\"\\\"\",b=\"c d\"} 1e3\nup{job=\"x\"} 0 17\n",
    ];
    spokewire_fuzz::text(&seeds, |text| {
        let confined = confine(text);
        assert_eq!(confine(&confined), confined);
        for sample in confined.lines().filter(|line| !line.starts_with("# ")) {
            // With no escapes, every other piece is outside the quotes.
            let bare: String = sample.split('"').step_by(2).collect();
            assert!(!sample.contains('\\') && bare.starts_with("spokewire_") && bare.split(' ').count() == 2);
            assert!(
                [",spoke=", ",job=", ",instance=", ",component=", ",__"].iter().all(|it| !bare.contains(it))
            );
        }
    });
}
