// Package triggers shows why a node goes, besides its age, and who else may take it: dueWhen, hardExpiry.ahead,
// rotate --now, and holdAutoscalers. Drift is in test/retiring, which runs Karpenter and Cluster API.
package triggers
