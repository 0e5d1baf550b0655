UPDATE offboard.departed_tenants d SET lost_containers = d.lost_containers || lost.containers
FROM (SELECT own.key, array_agg(DISTINCT offboard.digest(store, prefix)) AS containers
      FROM ({own}) own JOIN {theirs} USING (store, prefix)
      WHERE ob_containers.key NOT IN (SELECT tenant_id FROM offboard.departed_tenants) GROUP BY own.key) lost
WHERE d.tenant_id = lost.key AND NOT d.lost_containers @> lost.containers
