// Package budgets works out what is left of a disruption budget, from its limits and what is in use.
package budgets
