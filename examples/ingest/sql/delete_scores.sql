DELETE FROM score WHERE data_set_id = {data_set_id};
