//! gradlaw's process protocol: a greeting, then one reply line for each case line.
//! Standard output belongs to the protocol. Print anything else with `eprintln!`.

mod json;
mod ops;

use json::Json;
use ops::{Id, Tape};
use std::collections::HashMap;

fn main() -> std::io::Result<()> {
    let ops = ops::OPS;
    println!(r#"{{"gradlaw": 1, "name": "rust-starter", "dtypes": ["float32"], "ops": {ops:?}}}"#);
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
        let words = tensor.get("data")?.list()?.iter();
        let data = words.map(|word| Ok(f32::from_bits(word.word()? as u32)));
        let data = data.collect::<Result<_, String>>()?;
        names.insert(name, tape.input(tensor.get("shape")?.integers()?, data));
    }
    let no_params = Json::Object(Vec::new());
    for step in case.get("steps")?.list()? {
        let mut args = Vec::new();
        for arg in step.get("args")?.list()? {
            args.push(match arg.get("literal") {
                Ok(literal) => tape.input(vec![], vec![f64::from_bits(literal.word()?) as f32]),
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
        let data: Vec<_> = tensor.data.iter().map(|x| format!("{:#010x}", x.to_bits())).collect();
        let shape = &tensor.shape;
        outputs.push(format!(
            r#""{name}": {{"dtype": "float32", "shape": {shape:?}, "data": {data:?}}}"#
        ));
    }
    Ok(outputs.join(", "))
}
