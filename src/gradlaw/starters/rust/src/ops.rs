//! The ops and their gradients. To add an op, fill in the three places marked ADD.

use crate::json::Json;

// ADD 1: the op's name. gradlaw checks only what is listed.
pub const OPS: &[&str] =
    &["add", "sub", "mul", "neg", "broadcast_to", "sum_to_size", "less", "where", "grad"];

/// A tensor's place on the tape.
pub type Id = usize;
type Outcome = Result<Id, String>;

pub struct Tensor {
    pub shape: Vec<usize>,
    /// A bool is kept as 0 or 1.
    pub data: Vec<f32>,
    pub is_bool: bool,
    op: &'static str,
    operands: Vec<Id>,
}

/// Every tensor of one case, in the order in which they were made.
#[derive(Default)]
pub struct Tape {
    pub tensors: Vec<Tensor>,
}

impl Tape {
    pub fn step(&mut self, op: &str, args: &[Id], params: &Json) -> Outcome {
        let takes_bools = matches!(op, "add" | "mul" | "broadcast_to" | "less" | "where");
        if !takes_bools && args.iter().any(|&x| self.tensors[x].is_bool) {
            return Err(format!("{op} takes no bool"));
        }
        match (op, args) {
            ("add", &[a, b]) => self.add(a, b),
            ("sub", &[a, b]) => self.binary("sub", a, b, |a, b| a - b),
            ("mul", &[a, b]) => self.mul(a, b),
            ("neg", &[x]) => self.neg(x),
            ("broadcast_to", &[x]) => self.broadcast_to(x, params.get("shape")?.integers()?),
            ("sum_to_size", &[x]) => self.sum_to_size(x, params.get("shape")?.integers()?),
            ("less", &[a, b]) => self.less(a, b),
            ("where", &[mask, a, b]) => self.choose(mask, a, b),
            ("grad", &[y, cotangent, x]) => self.grad(y, cotangent, x),
            // ADD 2: what the op computes.
            _ => Err(format!("no op {op} of {} operands", args.len())),
        }
    }

    /// What the cotangent `g` of `y` contributes to the operand at `position`.
    /// A rule is made of ops, so it is recorded too, and that gives second derivatives.
    fn backward(&mut self, y: Id, position: usize, g: Id) -> Outcome {
        let operands = self.tensors[y].operands.clone();
        match (self.tensors[y].op, position) {
            ("add" | "copy", _) | ("sub", 0) => Ok(g),
            ("neg", _) | ("sub", 1) => self.neg(g),
            ("mul", _) => self.mul(g, operands[1 - position]),
            ("broadcast_to", _) => self.sum_to_size(g, self.shape(operands[0])),
            ("sum_to_size", _) => self.broadcast_to(g, self.shape(operands[0])),
            ("where", _) => {
                let zero = self.input(vec![], vec![0.0], false);
                let (a, b) = if position == 0 { (g, zero) } else { (zero, g) };
                self.choose(operands[2], a, b)
            }
            // ADD 3: the op's gradient.
            (op, _) => Err(format!("{op} has no gradient")),
        }
    }

    fn add(&mut self, a: Id, b: Id) -> Outcome {
        self.binary("add", a, b, |a, b| a + b)
    }

    fn mul(&mut self, a: Id, b: Id) -> Outcome {
        self.binary("mul", a, b, |a, b| a * b)
    }

    fn neg(&mut self, x: Id) -> Outcome {
        self.unary("neg", x, |x| -x)
    }

    fn less(&mut self, a: Id, b: Id) -> Outcome {
        let y = self.binary("less", a, b, |a, b| f32::from(a < b))?;
        // A mask has no gradient, so it goes on the tape with no operands.
        Ok(self.input(self.shape(y), self.tensors[y].data.clone(), true))
    }

    /// The op `where`, which is a keyword in Rust.
    fn choose(&mut self, mask: Id, a: Id, b: Id) -> Outcome {
        if !self.tensors[mask].is_bool {
            return Err("the mask must be bool".into());
        }
        let (a, b) = self.stretched(a, b, &self.shape(mask))?;
        let mask = self.broadcast_to(mask, self.shape(a))?;
        let picks = self.tensors[mask].data.iter().map(|&m| if m != 0.0 { a } else { b });
        let data = picks.enumerate().map(|(at, x)| self.tensors[x].data[at]).collect();
        Ok(self.record("where", &[a, b, mask], self.shape(a), data))
    }

    fn unary(&mut self, op: &'static str, x: Id, f: fn(f32) -> f32) -> Outcome {
        let data = self.tensors[x].data.iter().map(|&x| f(x)).collect();
        Ok(self.record(op, &[x], self.shape(x), data))
    }

    fn binary(&mut self, op: &'static str, a: Id, b: Id, f: fn(f32, f32) -> f32) -> Outcome {
        let (a, b) = self.stretched(a, b, &[])?;
        let pairs = self.tensors[a].data.iter().zip(&self.tensors[b].data);
        let data = pairs.map(|(&a, &b)| f(a, b)).collect();
        Ok(self.record(op, &[a, b], self.shape(a), data))
    }

    fn stretched(&mut self, a: Id, b: Id, third: &[usize]) -> Result<(Id, Id), String> {
        if self.tensors[a].is_bool != self.tensors[b].is_bool {
            return Err("the operands must have one dtype".into());
        }
        let shape = broadcast(&broadcast(&self.shape(a), &self.shape(b)), third);
        Ok((self.broadcast_to(a, shape.clone())?, self.broadcast_to(b, shape)?))
    }

    fn broadcast_to(&mut self, x: Id, shape: Vec<usize>) -> Outcome {
        let sources = sources(&self.shape(x), &shape)?;
        let data = sources.iter().map(|&at| self.tensors[x].data[at]).collect();
        Ok(self.record("broadcast_to", &[x], shape, data))
    }

    fn sum_to_size(&mut self, x: Id, shape: Vec<usize>) -> Outcome {
        if shape == self.shape(x) {
            return self.unary("copy", x, |x| x); // a sum from +0.0 would lose the sign of -0.0
        }
        let targets = sources(&shape, &self.shape(x))?;
        let mut data = vec![0.0; shape.iter().product()];
        for (&at, term) in targets.iter().zip(&self.tensors[x].data) {
            data[at] += term;
        }
        Ok(self.record("sum_to_size", &[x], shape, data))
    }

    /// The vector-Jacobian product of `y` with respect to `x`.
    fn grad(&mut self, y: Id, cotangent: Id, x: Id) -> Outcome {
        if self.shape(cotangent) != self.shape(y) {
            return Err("the cotangent must have the result's shape".into());
        }
        let mut depends = vec![false; self.tensors.len()];
        for id in x..=y {
            depends[id] = id == x || self.tensors[id].operands.iter().any(|&a| depends[a]);
        }
        let mut totals = vec![None; self.tensors.len()];
        totals[y] = Some(cotangent);
        for id in (x + 1..=y).rev() {
            let Some(g) = totals[id] else { continue };
            for (position, operand) in self.tensors[id].operands.clone().into_iter().enumerate() {
                if depends[operand] {
                    let share = self.backward(id, position, g)?;
                    totals[operand] = Some(match totals[operand] {
                        Some(total) => self.add(total, share)?,
                        None => share,
                    });
                }
            }
        }
        match totals[x] {
            Some(total) => self.unary("copy", total, |x| x), // each name needs a place of its own
            None => Ok(self.input(self.shape(x), vec![0.0; self.tensors[x].data.len()], false)),
        }
    }

    pub fn input(&mut self, shape: Vec<usize>, data: Vec<f32>, is_bool: bool) -> Id {
        self.tensors.push(Tensor { shape, data, is_bool, op: "input", operands: vec![] });
        self.tensors.len() - 1
    }

    /// The result has the dtype of the first operand.
    fn record(&mut self, op: &'static str, args: &[Id], shape: Vec<usize>, data: Vec<f32>) -> Id {
        let is_bool = self.tensors[args[0]].is_bool;
        let data = if is_bool { data.iter().map(|&x| f32::from(x != 0.0)).collect() } else { data };
        self.tensors.push(Tensor { shape, data, is_bool, op, operands: args.to_vec() });
        self.tensors.len() - 1
    }

    fn shape(&self, x: Id) -> Vec<usize> {
        self.tensors[x].shape.clone()
    }
}

/// The shape that both stretch to, if there is one. `sources` refuses it if there is not.
fn broadcast(a: &[usize], b: &[usize]) -> Vec<usize> {
    let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let mut shape = long.to_vec();
    for (extent, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        if *extent == 1 {
            *extent = other;
        }
    }
    shape
}

/// For each row-major position of `large`, the position in `small` that stretches to it.
fn sources(small: &[usize], large: &[usize]) -> Result<Vec<usize>, String> {
    let refusal = || format!("{small:?} does not stretch to {large:?}");
    let new_axes = large.len().checked_sub(small.len()).ok_or_else(refusal)?;
    let mut positions = vec![0];
    for (axis, &extent) in large.iter().enumerate() {
        let own = if axis < new_axes { 1 } else { small[axis - new_axes] };
        if own != 1 && own != extent {
            return Err(refusal());
        }
        let row = |&at: &usize| (0..extent).map(move |index| at * own + index % own);
        positions = positions.iter().flat_map(row).collect();
    }
    Ok(positions)
}
