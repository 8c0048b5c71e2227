apiVersion: internal.ebbtide.dev/v1alpha1
kind: Ledger
metadata: {name: ebbtide, generation: 9}
ready: true
cleanupWrites: 4
accounts:
  pods:shop/evicted:
    spend: {count: 2, began: "2027-01-04T08:00:00.000000Z", openingEnd: "2027-01-04T15:00:00.000000Z"}
    windows: [office-hours]
