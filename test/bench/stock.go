package main

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const stockSynced = "the stock cache has synced"

// runStockCache is the baseline: controller-runtime's cache of pods and nodes, with its defaults, and no work done on them.
func runStockCache(ctx context.Context, kubeconfig string) error {
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return err
	}
	config.QPS = -1
	informers, err := cache.New(config, cache.Options{})
	if err != nil {
		return err
	}
	for _, kind := range []client.Object{&corev1.Pod{}, &corev1.Node{}} {
		if _, err := informers.GetInformer(ctx, kind); err != nil {
			return err
		}
	}
	go func() {
		if informers.WaitForCacheSync(ctx) {
			fmt.Println(stockSynced)
		}
	}()
	return informers.Start(ctx)
}
