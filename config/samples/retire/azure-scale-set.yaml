# Reimages the node's instance in its uniform scale set. Deleting it would shrink the set instead.
# This gives a fresh disk; it doesn't move the instance to a newer model of the scale set.
# The identity needs the role Virtual Machine Contributor on the scale set.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: azure-scale-set
  namespace: ebbtide-system
  annotations:
    azure.workload.identity/client-id: CLIENT_ID
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: azure-scale-set
  namespace: ebbtide-system
spec:
  # Only a template: Ebbtide starts the Jobs, and sets NODE_NAME, NODE_UID and PROVIDER_ID.
  suspend: true
  schedule: "@yearly"
  jobTemplate:
    spec:
      # A second try could hit a machine that is back in service.
      backoffLimit: 0
      activeDeadlineSeconds: 600
      template:
        metadata:
          labels: {azure.workload.identity/use: "true"}
        spec:
          serviceAccountName: azure-scale-set
          restartPolicy: Never
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            seccompProfile: {type: RuntimeDefault}
          volumes:
          - {name: home, emptyDir: {}}
          containers:
          - name: retire
            image: mcr.microsoft.com/azure-cli:2.77.0
            env:
            - {name: HOME, value: /tmp}
            volumeMounts:
            - {name: home, mountPath: /tmp}
            resources:
              requests: {cpu: 100m, memory: 256Mi}
            securityContext:
              allowPrivilegeEscalation: false
              readOnlyRootFilesystem: true
              capabilities: {drop: [ALL]}
            terminationMessagePolicy: FallbackToLogsOnError
            command: [sh, -euc]
            args:
            - |
              IFS=/ read -r scheme _ _ _ subscription _ group _ _ kind set _ instance <<END
              $PROVIDER_ID
              END
              # Without one instance ID, az would reimage the whole set.
              case $instance in *[!0-9]*) instance= ;; esac
              case $scheme$kind/$instance in
              azure:virtualMachineScaleSets/?*) ;;
              *) echo "node $NODE_NAME: provider ID '$PROVIDER_ID' is not an instance of a uniform scale set" >&2; exit 1 ;;
              esac
              az login --service-principal --username "$AZURE_CLIENT_ID" --tenant "$AZURE_TENANT_ID" \
                --federated-token "$(cat "$AZURE_FEDERATED_TOKEN_FILE")" --output none
              az vmss reimage --subscription "$subscription" --resource-group "$group" --name "$set" \
                --instance-ids "$instance" --no-wait
