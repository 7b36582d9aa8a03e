//! Just enough JSON to read what gradlaw sends, so that the crate needs no dependency.

pub enum Json {
    /// A number, `true`, `false`, `null`, or a string with its escapes left as they are.
    Text(String),
    List(Vec<Json>),
    Object(Vec<(String, Json)>),
}

impl Json {
    pub fn parse(line: &str) -> Result<Json, String> {
        value(&mut &*line)
    }

    pub fn text(&self) -> Result<&str, String> {
        match self {
            Json::Text(text) => Ok(text),
            _ => Err("expected a string or a number".into()),
        }
    }

    pub fn list(&self) -> Result<&[Json], String> {
        match self {
            Json::List(items) => Ok(items),
            _ => Err("expected a list".into()),
        }
    }

    pub fn fields(&self) -> Result<&[(String, Json)], String> {
        match self {
            Json::Object(fields) => Ok(fields),
            _ => Err("expected an object".into()),
        }
    }

    pub fn get(&self, name: &str) -> Result<&Json, String> {
        let found = self.fields()?.iter().find(|field| field.0 == name);
        found.map(|field| &field.1).ok_or(format!("{name} is missing"))
    }

    pub fn integer(&self) -> Result<usize, String> {
        self.text()?.parse().map_err(|_| "expected a size".into())
    }

    pub fn integers(&self) -> Result<Vec<usize>, String> {
        self.list()?.iter().map(Json::integer).collect()
    }

    /// The bits of a word such as "0x3f800000".
    pub fn word(&self) -> Result<u64, String> {
        let digits = self.text()?.strip_prefix("0x").unwrap_or("");
        u64::from_str_radix(digits, 16).map_err(|_| "expected a word".into())
    }
}

fn take(rest: &mut &str, mark: char) -> bool {
    *rest = rest.trim_start();
    rest.strip_prefix(mark).map(|after| *rest = after).is_some()
}

fn value(rest: &mut &str) -> Result<Json, String> {
    if take(rest, '[') {
        let mut items = Vec::new();
        while !take(rest, ']') {
            items.push(value(rest)?);
            take(rest, ',');
        }
        return Ok(Json::List(items));
    }
    if take(rest, '{') {
        let mut fields = Vec::new();
        while !take(rest, '}') {
            let name = value(rest)?.text()?.to_string();
            take(rest, ':');
            fields.push((name, value(rest)?));
            take(rest, ',');
        }
        return Ok(Json::Object(fields));
    }
    let quoted = take(rest, '"');
    let mut escaped = false;
    let end = if quoted {
        rest.find(|c| {
            let closes = c == '"' && !escaped;
            escaped = c == '\\' && !escaped;
            closes
        })
    } else {
        rest.find([',', ']', '}', ' ']).filter(|&end| end > 0)
    };
    let (text, after) = rest.split_at(end.ok_or("the line is not JSON")?);
    *rest = &after[quoted as usize..];
    Ok(Json::Text(text.to_string()))
}
