"""What a configuration file says, typed. The defaults are ActiveMQ 5.17's unless a comment says otherwise."""
