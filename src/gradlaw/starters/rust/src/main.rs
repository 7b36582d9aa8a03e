//! gradlaw's process protocol: a greeting, then one reply line for each case line.
//! Standard output belongs to the protocol. Print anything else with `eprintln!`.

mod json;
mod ops;

use json::Json;
use ops::{Id, Tape};
use std::collections::HashMap;

fn main() -> std::io::Result<()> {
    let (dtypes, ops) = (["float32", "bool"], ops::OPS);
    println!(r#"{{"gradlaw": 1, "name": "rust-starter", "dtypes": {dtypes:?}, "ops": {ops:?}}}"#);
    for line in std::io::stdin().lines() {
        match answer(&line?) {
            Ok(outputs) => println!(r#"{{"outputs": {{{outputs}}}}}"#),
            Err(message) => println!(r#"{{"error": "Refused", "message": {message:?}}}"#),
        }
    }
    Ok(())
}

fn answer(line: &str) -> Result<String, String> {
    let case = Json::parse(line)?;
    let mut tape = Tape::default();
    let mut names: HashMap<&str, Id> = HashMap::new();
    for (name, tensor) in case.get("inputs")?.fields()? {
        let is_bool = tensor.get("dtype")?.text()? == "bool";
        let data = tensor.get("data")?.list()?.iter().map(|element| match is_bool {
            true => Ok(f32::from(element.text()? == "true")),
            false => Ok(f32::from_bits(element.word()? as u32)),
        });
        let data = data.collect::<Result<_, String>>()?;
        names.insert(name, tape.input(tensor.get("shape")?.integers()?, data, is_bool));
    }
    let no_params = Json::Object(Vec::new());
    for step in case.get("steps")?.list()? {
        let listed = step.get("args")?.list()?;
        // A literal takes the dtype of the last tensor.
        let last = listed.iter().rev().find_map(|arg| names.get(arg.text().ok()?));
        let is_bool = last.is_some_and(|&id| tape.tensors[id].is_bool);
        let mut args = Vec::new();
        for arg in listed {
            args.push(match arg.get("literal") {
                Ok(word) => tape.input(vec![], vec![f64::from_bits(word.word()?) as f32], is_bool),
                Err(_) => *names.get(arg.text()?).ok_or("unknown name")?,
            });
        }
        let params = step.get("params").unwrap_or(&no_params);
        let result = tape.step(step.get("op")?.text()?, &args, params)?;
        names.insert(step.get("out")?.text()?, result);
    }
    let mut outputs = Vec::new();
    for name in case.get("outputs")?.list()? {
        let name = name.text()?;
        let tensor = &tape.tensors[*names.get(name).ok_or("unknown name")?];
        let spelled = |&x: &f32| match tensor.is_bool {
            true => (x != 0.0).to_string(),
            false => format!(r#""{:#010x}""#, x.to_bits()),
        };
        let data = tensor.data.iter().map(spelled).collect::<Vec<_>>().join(", ");
        let (dtype, shape) = (if tensor.is_bool { "bool" } else { "float32" }, &tensor.shape);
        outputs.push(format!(
            r#""{name}": {{"dtype": "{dtype}", "shape": {shape:?}, "data": [{data}]}}"#
        ));
    }
    Ok(outputs.join(", "))
}
