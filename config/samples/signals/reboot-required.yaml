# Has node-problem-detector keep the condition RebootRequired True while /run/reboot-required exists, as it does on
# Debian and Ubuntu after an update. In its DaemonSet, mount this at /custom-config and the host's /run at /host/run,
# read-only, and add the flag --config.custom-plugin-monitor=/custom-config/reboot-required.json.
apiVersion: v1
kind: ConfigMap
metadata:
  name: reboot-required
  namespace: kube-system
data:
  reboot-required.json: |
    {
      "plugin": "custom",
      "source": "reboot-required",
      "pluginConfig": {"invoke_interval": "1m", "timeout": "5s"},
      "conditions": [{"type": "RebootRequired", "reason": "UpToDate", "message": "no update waits for a reboot"}],
      "rules": [{
        "type": "permanent",
        "condition": "RebootRequired",
        "reason": "UpdateInstalled",
        "path": "/bin/sh",
        "args": ["-c", "test ! -e /host/run/reboot-required"]
      }]
    }
