package main

import "testing"

func TestPolicyScripts(t *testing.T) { scripts(t, "policy", nil) }
