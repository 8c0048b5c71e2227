package main

import (
	"bytes"
	"cmp"
	_ "embed"
	"strings"
	"text/template"
)

// unpublished never resolves. Krew needs some address, even to install from a local archive.
const unpublished = "https://unpublished.invalid"

//go:embed krew.yaml.tmpl
var krewTemplate string

func (r *release) writeKrewManifest(platforms []platform) error {
	type archive struct{ OS, Arch, URI, SHA256 string }
	plugin := struct {
		Version  string
		Archives []archive
	}{Version: r.version}
	base := strings.TrimSuffix(cmp.Or(r.baseURL, unpublished), "/")
	for _, p := range platforms {
		name := r.archiveName(p)
		plugin.Archives = append(plugin.Archives, archive{p.OS, p.Arch, base + "/" + name, r.checksums[name]})
	}
	var manifest bytes.Buffer
	if err := template.Must(template.New("krew").Parse(krewTemplate)).Execute(&manifest, plugin); err != nil {
		return err
	}
	return r.save("krew.yaml", manifest.Bytes())
}
