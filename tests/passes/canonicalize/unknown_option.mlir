// RUN: opt -canonicalize=top-down=false
