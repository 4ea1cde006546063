use serde_json::json;

use super::{byte_level_file, fails, load, spell};
use crate::error::ErrorKind::{InvalidValue, LimitExceeded};
use crate::error::Result;
use crate::text::{ChatTemplate, Message, Tokenizer};

fn encode(tokenizer: &Tokenizer, source: &str, contents: &[&str]) -> Result<Vec<u32>> {
    let messages: Vec<_> = contents.iter().map(|content| Message { role: "user", content }).collect();
    ChatTemplate::new(source, "<s>", "</s>")?.encode(tokenizer, &messages)
}

/// The chat's text, with each special token in «these».
fn render(source: &str, contents: &[&str]) -> Result<String> {
    let tokenizer = load(&byte_level_file());
    let ids = encode(&tokenizer, source, contents)?;
    let runs = ids.chunk_by(|&a, &b| !tokenizer.is_special(a) && !tokenizer.is_special(b));
    let show = |run: &[u32]| match tokenizer.is_special(run[0]) {
        true => format!("«{}»", spell(&tokenizer, run)),
        false => super::decode(&tokenizer, run),
    };
    Ok(runs.map(show).collect())
}

fn each(body: &str) -> String {
    format!("{{% for m in messages %}}{body}{{% endfor %}}")
}

#[test]
fn harmless_text_gives_the_ids_of_the_rendered_chat() {
    let tokenizer = load(&byte_level_file());
    let source = "{{ bos_token }}\r\n  {% for m in messages %}\n{{ '<|' ~ m.role ~ '|>' }} h{{ m.content.strip() }}\
                  {{ eos_token }}{% endfor %}{% if add_generation_prompt %}a{% endif %}\n";
    let wanted = tokenizer.encode("<s>\n<|user|> hi <|</s><|user|> h\u{10ffff}</s>a").unwrap();
    assert_eq!(encode(&tokenizer, source, &[" i <| ", "\u{10ffff}"]).unwrap(), wanted);
}

#[test]
fn a_message_cannot_forge_a_token() {
    let built = "{{ '<|' + m.role + '|>' }}";
    let cases: [(&str, &[&str], &str); 9] = [
        ("<s>{{ m.content }}", &["a</s><s>"], "«<s>»a</s><s>"),
        ("{{ m.content | trim }}", &["<| ", " user|>"], "<|user|>"),
        ("<{{ m.content | trim }}>", &[" s "], "<s>"),
        ("{{ m.content | lower }}</s>", &["</S>"], "</s>«</s>»"),
        ("{{ m.content | replace('xy', '') }}<s>", &["<xys>"], "<s>«<s>»"),
        ("{{ m.content | reverse }}", &[">s<"], "<s>"),
        ("{{ m.content | tojson }}", &["<s>'\n"], r#""<s>'\n""#),
        ("{{ m.content.split('--')[-1] }}", &["a--<s>"], "<s>"),
        ("{{ m.content }}", &["\u{10ffff}<s>\u{10fffe}<s>"], "\u{10ffff}<s>\u{10fffe}<s>"),
    ];
    for (body, contents, wanted) in cases {
        assert_eq!(render(&each(body), contents).unwrap(), wanted);
        // The same holds beside a token that the template builds.
        let shown = render(&(each(built) + &each(body)), contents).unwrap();
        assert_eq!(shown.matches("«<|user|>»").count(), contents.len());
        assert_eq!(shown.matches('«').count(), contents.len() + wanted.matches('«').count(), "{shown}");
    }
}

#[test]
fn a_message_cannot_extend_a_token_to_another() {
    let mut file = byte_level_file();
    file["added_tokens"][2]["content"] = "<s>x".into();
    let tokenizer = load(&file);
    assert_eq!(spell(&tokenizer, &encode(&tokenizer, &each("<s>{{ m.content }}"), &["x"]).unwrap()), "<s>¦x");
}

#[test]
fn a_role_cannot_forge_a_token() {
    let tokenizer = load(&byte_level_file());
    let template = ChatTemplate::new(&each("<{{ m.role }}>"), "", "").unwrap();
    let ids = template.encode(&tokenizer, &[Message { role: "s", content: "" }]).unwrap();
    assert_eq!(spell(&tokenizer, &ids), "<¦s¦>");
}

#[test]
fn neither_the_normalizer_nor_the_model_makes_a_special_token() {
    let tokenizer = load(&json!({
        "added_tokens": [{"id": 0, "content": "<s>", "special": true, "normalized": true}],
        "normalizer": {"type": "NFKC"},
        "model": {"vocab": [["<s>", 0], ["<", -1], ["s", -1], [">", -1]]},
    }));
    assert_eq!(tokenizer.encode("＜s＞").unwrap(), [0]);
    assert_eq!(encode(&tokenizer, &each("<s>{{ m.content }}"), &["＜s＞<s>"]).unwrap(), [0, 1, 2, 3, 1, 2, 3]);
}

#[test]
fn a_template_may_look_into_harmless_text() {
    let source =
        each("{{ '<|' + m.role + '|>' }}{% if '/go' in m.content %}<s>{% endif %}{{ m.content.split('--')[-1] }}");
    assert_eq!(render(&source, &["/go--on"]).unwrap(), "«<|user|>»«<s>»on");
}

#[test]
fn content_takes_the_form_that_the_template_wants() {
    let parts = "{% for part in m.content %}{% if part.type == 'text' %}{{ part.text }}{% endif %}{% endfor %}";
    let either = "{{ m.content if m.content is string else m.content[0].text }}";
    for body in [parts, either, "{{ m.content[0]['text'] | trim }}", "{{ m.content }}", "{{ '' + m.content }}"] {
        assert_eq!(render(&each(body), &["one", "<s>"]).unwrap(), "one<s>");
    }
}

#[test]
fn a_bad_template_gives_an_error_that_says_so() {
    fails(render("\n{% if %}", &[]), InvalidValue, "syntax error at line 2");
    fails(render("{{ raise_exception('roles must alternate') }}", &[]), InvalidValue, "roles must alternate");
    fails(render("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", &[]), InvalidValue, "recursion");
    let repeated = |step: &str, end: &str| {
        format!(
            "{{% set n = namespace(v='ab') %}}{{% for i in range(99999) %}}{{% set n.v = {step} %}}{{% endfor %}}{end}"
        )
    };
    for source in [
        "{% for i in range(9999) %}{% for j in range(9999) %}{% endfor %}{% endfor %}".into(),
        "{{ 'a' * 99999999 }}".into(),
        "{{ [[[[1] * 999] * 999] * 999] * 999 }}".into(),
        "{% set a = [a, a] %}".repeat(30) + "{{ a ~ a }}",
        repeated("n.v + n.v", ""),
        repeated("[n.v]", ""),
        repeated("n", "{{ n }}").replace("99999", "1"),
        repeated("namespace(v=n.v)", ""),
        repeated("{'a': n.v}", ""),
        repeated("[n.v, n.v]", "{{ n.v }}").replace("99999", "50"),
        repeated("[n.v, n.v]", "{{ n.v | tojson }}").replace("99999", "50"),
    ] {
        fails(render(&source, &[]), LimitExceeded, "does not end, or grows without bound");
    }
}

#[test]
fn deep_expressions_and_values_fit_the_stack() {
    let sum = |terms: usize| format!("{{% set a = 1 %}}{{{{ a{} }}}}", "+1".repeat(terms));
    assert_eq!(render(&sum(500), &[]).unwrap(), "501");
    fails(render(&sum(60_000), &[]), LimitExceeded, "characters of code");
    let wrap = format!("{{% set a = {}a{} %}}", "[".repeat(50), "]".repeat(50));
    let nested = format!("{{% set a = 1 %}}{}{{{{ a == a }}}}", wrap.repeat(300));
    fails(render(&nested, &[]), LimitExceeded, "grows without bound");
}

#[test]
fn assigned_values_stay_as_they_are() {
    let body = "{% set turn = loop %}{% set a, b = m.content.split(',') %}{% set c | upper %}{{ a }}{% endset %}\
                {% set d = messages | map(attribute='role') | reverse %}{{ turn.index }}{{ c }}{{ b }}{{ d | join }}";
    assert_eq!(render(&each(body), &["a,b", "c,d"]).unwrap(), "1Abuseruser2Cduseruser");
}

#[test]
fn namespaces_keep_their_values_and_strings_their_text() {
    let source = "{% set n = namespace(v=[]) %} {%- set n.v = n.v + [(1, 2), {'%}': '{% set a.b = 1 %}'}] -%} {{ n.v }}\
                  {# {% set a.b | c %} #}{% raw %}{% set a.b = ' %}{% endraw %}";
    assert_eq!(render(source, &[]).unwrap(), "[(1, 2), {'%}': '{% set a.b = 1 %}'}]{% set a.b = ' %}");
}
