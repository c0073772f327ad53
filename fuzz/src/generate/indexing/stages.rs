//! Butterflies, sorting networks and trees, whose strides are known only at run time.

use super::{Counter, Generator, ROWS, Size};

impl Generator {
    /// The stages of a transform, a sorting network or a tree, on an array with room for their partners.
    pub(super) fn butterfly_stages(&mut self) {
        let (a, half) = (self.numbered_array("32 * n + 64"), self.name("half"));
        let stage = |this: &mut Self| {
            let block = this.weighted(&[(8, format!("2 * {half}")), (1, half.clone()), (1, format!("(3 * {half})"))]);
            let gap = this.weighted(&[(8, half.clone()), (1, format!("({half} - 1)")), (1, format!("2 * {half}"))]);
            let pair = |p: &str, q: &str| format!("{a}[{p}] = 3 * {a}[{p}] + {a}[{q}]; {a}[{q}] -= 5 * {a}[{p}];");
            let apart = |p: String| pair(&p, &format!("{p} + {gap}"));
            let (form, count) = (this.below(11), this.pick(&["8 * n", "8 * n", "n"]));
            let range = if form < 2 { format!("0..{count} step {block}") } else { format!("0..{count}") };
            this.loop_in("k", &range, ROWS, |this, k| {
                this.charge(&[Size::Constant(8)]);
                let line = match form {
                    0 => {
                        return this.loop_in("j", &format!("0..{half}"), Size::Constant(4), |this, j| {
                            this.line(apart(format!("{k} + {j}")))
                        });
                    }
                    1 => apart(k.into()),
                    2 => apart(format!("{k} / {half} * {block} + {k} % {half}")),
                    3 => apart(format!("2 * {k} - ({k} & ({half} - 1))")),
                    4 => format!("if {k} & {half} {} 0 {{ {} }}", this.pick(&["==", "==", "!="]), apart(k.into())),
                    5 => format!(
                        "if {k} % ({block}) {} {{ {} }}",
                        this.pick(&["== 0".into(), format!("< {half}")]),
                        apart(k.into())
                    ),
                    6 => format!("if {k} / {half} % 2 == 0 {{ {} }}", apart(k.into())),
                    7 => format!("if {k} < n {{ {} }}", apart(format!("{k} * {block}"))),
                    8 => {
                        let tests = [format!("{k} & {half} != 0"), format!("({k} >> trailing_zeros({half})) & 1 == 1")];
                        format!("if {} {{ {} }}", this.pick(&tests), pair(k, &format!("{k} ^ {gap}")))
                    }
                    _ => {
                        let ty = this.pick(&["i64", "i64", "i32", "u32"]);
                        let [k, half, gap] = [k, &half, &gap].map(|it| format!("({it} as {ty})"));
                        let order = this.pick(&[">", ">", "!="]);
                        format!("if ({k} ^ {half}) {order} {k} {{ {} }}", pair(&k, &format!("{k} ^ {gap}")))
                    }
                };
                this.line(line);
            });
        };
        match self.below(3) {
            0 => self.loop_in("s", "0..q + 2", Size::Constant(4), |this, s| {
                this.line(format!("let {half} = {};", this.pick(&[format!("1 << {s}"), format!("{s} + 1")])));
                stage(this)
            }),
            1 => {
                // The step opens the block, so that the shrinker cannot drop it.
                let next = self.name("next");
                let (first, step) = self.pick(&[("1", "* 2"), ("q + 1", "* 2"), ("2", "+ 3")]);
                self.line(format!("var {next} = {first};"));
                let head = format!("while {next} < 9 {{ let {half} = {next}; {next} = {next} {step};");
                self.counted(head, Counter::whole(&half, Size::Constant(4)), stage);
            }
            _ => {
                self.line(format!("let {half} = q + {};", self.below(3)));
                stage(self)
            }
        }
        self.weigh_elements(&a);
    }
}
