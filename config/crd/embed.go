// Package crd embeds the CustomResourceDefinitions, so that the program can check manifests with no cluster.
package crd

import "embed"

// Files holds one YAML file for each kind.
//
//go:embed *ebbtide.dev_*.yaml
var Files embed.FS
