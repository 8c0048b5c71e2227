package validate

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/state/manifest"
	"github.com/ebbtide-dev/ebbtide/internal/state/policy"
	"github.com/ebbtide-dev/ebbtide/schedule"
)

// Options tune Check.
type Options struct {
	// Now is when the search for openings begins. It defaults to the present.
	Now time.Time
	// Partial says that the cluster may have windows that the files don't, so a missing one is only a warning.
	Partial bool
}

// Check returns all that is wrong with Ebbtide's objects among docs, taken together, by file and line.
func Check(docs []manifest.Document, opts Options) []Finding {
	if opts.Now.IsZero() {
		opts.Now = time.Now()
	}
	c := &checker{Options: opts, named: map[string]*checkedDocument{}, decoded: map[runtime.Object]*checkedDocument{}}
	for _, d := range docs {
		c.add(d)
	}
	rules := c.set.Rules()
	for _, w := range rules.Windows {
		c.decoded[w.Object].addProblems(Error, w.Problems)
		c.decoded[w.Object].addProblems(Warning, w.Warnings)
	}
	for _, p := range rules.NodePolicies {
		c.checkNodePolicy(c.decoded[p.Object], p)
	}
	for _, p := range rules.CleanupPolicies {
		doc := c.decoded[p.Object]
		c.checkPolicy(doc, p.Problems, p.Hours)
		doc.addProblems(Warning, p.Warnings)
		if doc.isSound(p.Problems) {
			c.checkOpenings(doc, p.Hours, 0, "")
		}
	}
	for _, p := range rules.Pauses {
		c.checkPause(c.decoded[p.Object], p, rules)
	}
	var findings []Finding
	for _, doc := range c.documents {
		findings = append(findings, doc.findings...)
	}
	return sorted(findings)
}

type checker struct {
	Options
	set       policy.Set
	documents []*checkedDocument
	named     map[string]*checkedDocument
	decoded   map[runtime.Object]*checkedDocument
}

// A checkedDocument is a document with its findings.
type checkedDocument struct {
	manifest.Document
	findings []Finding
	refused  fieldSet // the fields to which the API server objects
}

// addFindings leaves out what only repeats the API server's objection to the same field.
func (doc *checkedDocument) addFindings(findings ...Finding) {
	for _, f := range findings {
		if !doc.refused.overlaps(f.Field) {
			doc.findings = append(doc.findings, f)
		}
	}
}

func (doc *checkedDocument) report(severity Severity, field, message string) {
	doc.addFindings(finding(doc.Document, severity, field, message))
}

func (doc *checkedDocument) addProblems(severity Severity, problems policy.Problems) {
	for _, p := range problems {
		doc.report(severity, p.Field, p.Message)
	}
}

// isSound reports whether a policy with these problems, which include those of its windows, would work.
func (doc *checkedDocument) isSound(problems policy.Problems) bool {
	return len(problems) == 0 && doc.refused.isEmpty()
}

func (c *checker) add(d manifest.Document) {
	doc := &checkedDocument{Document: d, refused: newFieldSet()}
	if !d.IsOurs() {
		if hasMistypedGroup(d) {
			doc.report(Error, "apiVersion", fmt.Sprintf("no cluster has a %s in %q: write %s", d.Kind, d.APIVersion, v1alpha1.GroupVersion))
			c.documents = append(c.documents, doc)
		}
		return
	}
	c.documents = append(c.documents, doc)
	doc.findings = Schema(d)
	for _, f := range doc.findings {
		doc.refused.add(f.Field)
	}
	def, err := definitionOf(d)
	if err != nil {
		return // Schema has said so
	}
	doc.addFindings(blankFields(d)...)
	object, err := manifest.Decode(d)
	if err != nil && doc.refused.isEmpty() {
		doc.addFindings(fromError(d, err)...)
	}
	if !def.namespaced {
		d.Namespace = "" // Kustomize sets one on kinds that it doesn't know
	}
	if first := c.named[d.String()]; first != nil && d.Name != "" {
		doc.report(Error, "metadata.name", fmt.Sprintf("is defined at %s:%d too, and the later would replace the earlier: rename or remove one", first.File, first.Line))
		return
	}
	c.named[d.String()] = doc
	if object != nil {
		c.set.Put(object)
		c.decoded[object] = doc
	}
}

// hasMistypedGroup leaves alone another project's kind of the same name.
func hasMistypedGroup(d manifest.Document) bool {
	suspect := !strings.Contains(d.APIVersion, "/") || strings.Contains(strings.ToLower(d.APIVersion), "ebb")
	d.APIVersion = v1alpha1.GroupVersion.String()
	return suspect && d.CheckKind() == nil
}

func (c *checker) checkPolicy(doc *checkedDocument, problems policy.Problems, hours *policy.Hours) {
	for _, p := range problems {
		// An invalid window has findings of its own, and every missing one is named below.
		if p.Message != hours.Problem {
			doc.report(Error, p.Field, p.Message)
		}
	}
	for i, name := range hours.Names {
		field := fmt.Sprintf("spec.windows[%d]", i)
		switch {
		case name == v1alpha1.WindowAlways || c.named["MaintenanceWindow/"+name] != nil:
		case c.Partial:
			doc.report(Warning, field, "window "+name+" is in none of the files: the policy stays closed unless the cluster has it")
		default:
			doc.report(Error, field, "window "+name+" is in none of the files, so the policy stays closed: add the window, or correct the name")
		}
	}
}

func (c *checker) checkNodePolicy(doc *checkedDocument, p *policy.NodePolicy) {
	c.checkPolicy(doc, p.Problems, p.Hours)
	if !doc.isSound(p.Problems) || p.IsCap() || p.Retire.Method == "" {
		return
	}
	need := p.Drain.Estimate
	needName := "drain.estimate"
	if p.OwnsAge && p.SurgeTimeout > 0 {
		need += p.SurgeTimeout
		needName += " plus surge.timeout"
	}
	c.checkOpenings(doc, p.Hours, need, needName)
}

// checkOpenings reports a policy whose windows never stay open for as long as it needs.
func (c *checker) checkOpenings(doc *checkedDocument, hours *policy.Hours, need time.Duration, needName string) {
	if _, fits := hours.Calendar.Next(c.Now, need); fits {
		return
	}
	// What is left of an opening that is under way says nothing of its length.
	from := c.Now
	if state := hours.Calendar.At(c.Now); state.Open {
		from = state.Until
	}
	// A one-off window that has passed is no reason to fail a check that passed last week.
	next, opens := hours.Calendar.Next(from, 0)
	if !opens {
		doc.report(Warning, "spec.windows", "no opening lies ahead, so the policy waits for good: add an allow entry that no deny covers, or list always")
		return
	}
	doc.report(Error, "spec.windows", fmt.Sprintf("no opening is as long as %s (%s), so no rotation can start; the next lasts %s: lengthen the window, or lower %[1]s",
		needName, schedule.FormatDuration(need), schedule.FormatDuration(next.End.Sub(next.Start))))
}

func (c *checker) checkPause(doc *checkedDocument, p *policy.Pause, rules *policy.Rules) {
	doc.addProblems(Error, p.Problems)
	if !p.Active(c.Now) {
		doc.report(Warning, "spec.until", "has passed, so this pauses nothing")
	}
	positions := map[string]int{}
	for i, name := range slices.Backward(p.Policies) {
		positions[name] = i
	}
	for _, name := range rules.Unmatched(p) {
		doc.report(Warning, fmt.Sprintf("spec.policies[%d]", positions[name]),
			"no policy of this pause's targets is named "+name+" in the files: check the name, which is NAMESPACE/NAME for a namespaced one")
	}
}
